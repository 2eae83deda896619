"""Whole language models: a prompt, decode, start-up and memory."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array
from kernlet._hub import locate
from kernlet.bench import peers
from kernlet.bench.case import KERNLET, Case, Prepared, checksum
from kernlet.bench.peers.llama_cpp import LlamaSession
from kernlet.bench.workloads.random_models import SHAPES, cached_model


def for_model(model: str) -> dict[str, Any]:
    """What takes the place of the suite's shapes, for a shape's name or a model to load."""
    if model in SHAPES:
        return {"shape": model} | ({"dtype": "q4_k_m"} if model in ("8b", "olmoe") else {})
    return {"shape": Path(model).name, "dtype": "as-stored", "path": str(locate(model))}


def define(given: dict[str, Any]) -> dict[str, Any]:
    timed = given["measure"] == "seconds"
    return {
        "measure": given["measure"],
        "work": {"tokens": float(given["prompt"] + given["steps"] * given["sessions"])} if timed else {},
        # Both round activations to int8 at every layer, each in its own way.
        "tolerance": 0.1,
        "compared_as": f"llm/{given['shape']}/{given['dtype']}/{','.join(given['peers'])}",
    }


def stage(case: Case) -> None:
    """Makes the case's file, and notes what follows from it."""
    given = case.parameters
    given["cores"] = kernlet.threads()
    if given["dtype"] != "as-stored":
        given["path"] = str(cached_model(given["shape"], given["dtype"]))
        shape = SHAPES[given["shape"]]
        tokens = given["depth"] + given["prompt"] + given["steps"]
        given["kv_bytes"] = tokens * shape.layers * shape.hidden // shape.heads * shape.kv_heads * 2 * 2
        given["file_bytes"] = Path(given["path"]).stat().st_size
        if case.measure == "seconds" and given["steps"] and given["sessions"] == 1 and not shape.experts:
            case.work["footprint"] = given["file_bytes"] + given["kv_bytes"]
            case.work["bytes"] = given["steps"] * case.work["footprint"]


def _prepare_sessions(case: Case, contestant: str) -> Prepared:
    path, steps, count = (case.parameters[key] for key in ("path", "steps", "sessions"))
    model = kernlet.LanguageModel(path, precision=case.parameters["precision"])
    sessions = [model.session(steps) for _ in range(count)]
    ids = np.random.default_rng(0).integers(0, model.vocab_size, (steps, count), np.int32)

    def step(row: Array) -> Any:
        if contestant == KERNLET:
            return model.step(sessions, row)
        return [session.feed(row[index : index + 1]) for index, session in enumerate(sessions)]

    def call() -> None:
        for row in ids:
            step(row)

    return Prepared(
        call,
        lambda: np.array(step(ids[0])),
        checksum(ids),
        lambda: list(map(kernlet.Session.reset, sessions)),
    )


def _fill(case: Case, contestant: str, session: Any, ids: Array) -> None:
    """Reaches a case's depth, untimed, the quickest way."""
    threads = max(case.threads, case.parameters["cores"])
    if contestant == KERNLET:
        kernlet.set_threads(threads)
        session.feed(ids)
        kernlet.set_threads(case.threads)
    elif case.parameters["dtype"] == "as-stored":
        session.feed(ids)
    else:
        session.fill(ids, f"{Path(case.parameters['path']).stem}-{contestant}", threads)


def prepare(case: Case, contestant: str) -> Prepared:
    if case.parameters["sessions"] > 1:
        return _prepare_sessions(case, contestant)
    path, depth, prompt, steps = (case.parameters[key] for key in ("path", "depth", "prompt", "steps"))
    context = depth + prompt + steps
    session: Any
    if contestant == KERNLET:
        model = kernlet.LanguageModel(path, precision=case.parameters["precision"])
        session, vocabulary = model.session(context), model.vocab_size
    else:
        session = LlamaSession(path, context, case.threads, "flash" in peers.options(contestant))
        vocabulary = session.vocab_size
    ids = np.random.default_rng(0).integers(0, vocabulary, context, np.int32)
    filled = False

    def reset() -> None:
        nonlocal filled
        # A recurrent state cannot go back, and is filled anew.
        with suppress(kernlet.Error):
            if filled:
                session.rewind(depth)
                return
        session.reset()
        if depth:
            _fill(case, contestant, session, ids[:depth])
        filled = True

    def call() -> None:
        if prompt:
            session.feed(ids[depth : depth + prompt])
        for position in range(depth + prompt, context):
            session.feed(ids[position : position + 1])

    def output() -> Array:
        return np.stack([session.feed(ids[:32]).copy(), session.feed(ids[32:33])])

    # Both read one file, and summing it would count toward the time to the first token.
    return Prepared(call, output, checksum(ids), reset)
