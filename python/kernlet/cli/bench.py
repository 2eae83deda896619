"""`kernlet bench`."""

import hashlib
import json
import re
import tempfile
from dataclasses import asdict
from datetime import datetime
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import kernlet
from kernlet import Error, _core
from kernlet.bench import report
from kernlet.bench.case import Case
from kernlet.bench.runner import Runner, Settings
from kernlet.cli.terminal import note, write

RESULTS_VERSION = 1


class Suite(StrEnum):
    llm = "llm"
    quant = "quant"


def _select(
    suite: Suite | None, pattern: str, threads: str | None, model: str | None, dtype: str | None
) -> list[Case]:
    if threads is not None and not re.fullmatch(r"[1-9]\d{0,3}(,[1-9]\d{0,3})*", threads):
        raise Error(f"--threads is {threads!r}; expected numbers such as 1,2")
    counts = sorted({1, kernlet.threads()} if threads is None else set(map(int, threads.split(","))))
    try:
        wanted = re.compile(pattern)
    except re.error as error:
        raise Error(f"--filter is not a regular expression: {error}") from None
    suites = [suite] if suite else [Suite.llm] if model else list(Suite)
    every: list[Case] = [
        case for name in suites for case in import_module(f"kernlet.bench.{name}").cases(counts, model)
    ]
    chosen = [
        case
        for case in every
        if wanted.search(case.name) and (dtype is None or case.parameters.get("file_type") == dtype.lower())
    ]
    if not chosen:
        raise Error(f"no case matches --filter and --dtype; their names look like {every[0].name}")
    return chosen


def _describe_run(runner: Runner, settings: Settings, dedicated: bool) -> dict[str, Any]:
    host = runner.own_job("host")
    del host["threads"]  # each case has its own
    peer = runner.job("peer")
    note(f"{host['cpu']}, {host['isa_variant']}; peer: {' '.join(peer.values())}")
    if host["isa"] != "avx512" and re.search(r"(AVX512|VNNI|AMX)\w* = 1", peer.get("build", "")):
        note("The peer is not held to this target: point LLAMA_CPP_LIB_PATH at a build that is.")
    return {
        "version": RESULTS_VERSION,
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "machine": "dedicated" if dedicated else "shared",
        "host": host,
        "library_sha256": hashlib.sha256(Path(_core.__file__).read_bytes()).hexdigest(),
        "spin_policy": "each library's default",
        "peer": peer,
        "settings": asdict(settings),
        "cases": [],
    }


def bench(
    suite: Annotated[Suite | None, Argument(help="The suite to run.", show_default="all")] = None,
    pattern: Annotated[str, Option("--filter", help="Run the cases whose names match this expression.")] = "",
    threads: Annotated[
        str | None, Option(help="Thread counts, such as 1,2.", show_default="1 and all")
    ] = None,
    isa: Annotated[str | None, Option(help="A ceiling on Kernlet's target, such as avx2.")] = None,
    model: Annotated[str | None, Option(help="For llm: a model, or the shape 135m, 1b or 8b.")] = None,
    out: Annotated[Path, Option(help="The folder for the JSON results.")] = Path("bench-results"),
    dtype: Annotated[str | None, Option(help="Run one format, such as q4_0.")] = None,
    warmup: Annotated[int, Option(min=0, help="Untimed calls in each round.")] = 1,
    repeat: Annotated[int, Option(min=1, help="The most timed calls in each round.")] = 5,
    max_time: Annotated[float, Option(min=0, help="Seconds after which a round starts no more calls.")] = 2.0,
    gate: Annotated[bool, Option("--gate", help="Exit with 1 if a floor does not hold.")] = False,
    dedicated: Annotated[
        bool, Option("--dedicated", help="Record that nothing else uses this machine.")
    ] = False,
) -> None:
    """Measure Kernlet beside llama.cpp."""
    cases = _select(suite, pattern, threads, model, dtype)
    settings = Settings(warmup, repeat, max_time, isa)
    path = out / f"{suite or 'all'}-{datetime.now():%Y%m%d-%H%M%S}.json"
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(settings, Path(scratch))
        run = _describe_run(runner, settings, dedicated)
        _save(run, path)
        write(report.HEADER + "\n")
        for case in cases:
            run["cases"].append(runner.measure(case))
            write(report.line(run["cases"][-1], not dedicated) + "\n")
            _save(run, path)

    floors = report.floors(run["cases"])
    verdicts = [f"{'holds' if holds else 'MISSED'}: {text}" for text, holds in floors]
    write("\n" + "".join(f"{text}\n" for text in report.summary(run["cases"]) + verdicts))
    note(f"Results are in {path}")
    if gate and not all(holds for _, holds in floors):
        raise Error("a floor does not hold")


def _save(run: dict[str, Any], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(run, indent=1) + "\n")
