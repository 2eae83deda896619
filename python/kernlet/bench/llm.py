"""Whole language models: a prompt, decode, start-up and memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array
from kernlet._hub import locate
from kernlet.bench.case import KERNLET, Case, Prepared
from kernlet.bench.llama_cpp_peer import LlamaSession
from kernlet.bench.random_models import FILE_TYPES, SHAPES, cached_model

_PEERS = ("llama.cpp+flash", "llama.cpp")

# For each: what is measured, then the tokens fed untimed, timed as one prompt, and timed one by one.
_PHASES = {
    "prompt512": ("seconds", 0, 512, 0),
    "decode64": ("seconds", 0, 0, 64),
    "decode64@4096": ("seconds", 4096, 0, 64),
    "first-token": ("start-up", 0, 128, 0),
    "peak-memory": ("memory", 0, 512, 64),
}


def cases(threads: list[int], model: str | None) -> Iterator[Case]:
    """`model` is a shape's name or a model to load; by default the 135M and 1B shapes."""
    sources: dict[str, dict[str, str]]
    if model is None or model in SHAPES:
        shapes = [model] if model else ["135m", "1b"]
        sources = {
            f"{shape}/{file_type}": {"shape": shape, "file_type": file_type}
            for shape in shapes
            for file_type in (["q4_k_m"] if shape == "8b" else FILE_TYPES)
        }
    else:
        sources = {f"{Path(model).name}/as-stored": {"path": str(locate(model))}}
    for label, source in sources.items():
        for phase, (measure, depth, prompt, steps) in _PHASES.items():
            for count in threads if measure == "seconds" else threads[-1:]:
                parameters = {**source, "phase": phase, "depth": depth, "prompt": prompt, "steps": steps}
                work = {"tokens": float(prompt + steps)} if measure == "seconds" else {}
                # Both round activations to int8 at every layer, each in its own way.
                yield Case(
                    f"llm/{label}/{phase}/t{count}",
                    "llm",
                    count,
                    parameters,
                    _PEERS,
                    measure,
                    work,
                    0.1,
                    label,
                )


def stage(case: Case) -> None:
    """Makes the case's file, and notes what follows from it."""
    given = case.parameters
    if "shape" in given:
        given["path"] = str(cached_model(given["shape"], given["file_type"]))
        shape = SHAPES[given["shape"]]
        tokens = given["depth"] + given["prompt"] + given["steps"]
        given["kv_bytes"] = tokens * shape.layers * shape.hidden // shape.heads * shape.kv_heads * 2 * 2
        given["file_bytes"] = Path(given["path"]).stat().st_size
        if case.measure == "seconds" and given["steps"]:
            case.work["bytes"] = given["steps"] * (given["file_bytes"] + given["kv_bytes"])


def prepare(case: Case, contestant: str) -> Prepared:
    path, depth, prompt, steps = (case.parameters[key] for key in ("path", "depth", "prompt", "steps"))
    context = depth + prompt + steps
    session: Any
    if contestant == KERNLET:
        model = kernlet.LanguageModel(path)
        session, vocabulary = model.session(context), model.vocab_size
    else:
        session = LlamaSession(path, context, case.threads, contestant.endswith("+flash"))
        vocabulary = session.vocab_size
    ids = np.random.default_rng(0).integers(0, vocabulary, context, np.int32)
    filled = False

    def reset() -> None:
        nonlocal filled
        if depth and not filled:
            session.feed(ids[:depth])
            filled = True
        session.rewind(depth)

    def call() -> None:
        if prompt:
            session.feed(ids[depth : depth + prompt])
        for position in range(depth + prompt, context):
            session.feed(ids[position : position + 1])

    def output() -> Array:
        return np.stack([session.feed(ids[:32]).copy(), session.feed(ids[32:33])])

    return Prepared(call, output, reset)
