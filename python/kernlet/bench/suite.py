"""Reads the files in suites/. In a [[cases]] table, a list stands for one case with each of its values."""

import itertools
import re
import tomllib
from dataclasses import dataclass, replace
from importlib import import_module, resources
from typing import Any

from kernlet.bench.case import Case
from kernlet.bench.peers import exists_here

_FILES = resources.files("kernlet.bench") / "suites"
NAMES = sorted(file.name.removesuffix(".toml") for file in _FILES.iterdir())


@dataclass(frozen=True)
class Floor:
    name: str
    # Picks cases by their names.
    filter: str
    # On the ratio to the best peer.
    median: float | None = None
    worst: float | None = None
    # The one rival that counts, if not all do.
    peer: str | None = None
    skips_dram_bound: bool = False
    # Peak memory is at most this times the file, plus the KV cache and `allowance_mb`.
    times_the_file: float | None = None
    allowance_mb: float = 0


@dataclass(frozen=True)
class Sampling:
    # For each round.
    warmup: int
    repeat: int
    max_time: float
    # How many cases one process runs in turn. Starting it takes longer than a small case does.
    together: int = 1
    rounds: int = 3


@dataclass(frozen=True)
class Suite:
    cases: list[Case]
    floors: list[Floor]
    sampling: Sampling


def load(name: str, threads: list[int], model: str | None = None) -> Suite:
    file = tomllib.loads((_FILES / f"{name}.toml").read_text(encoding="utf-8"))
    workload = import_module(f"kernlet.bench.workloads.{file['workload']}")
    overrides = {} if model is None else workload.for_model(model)
    cases = _borrowed(name, threads, **file["borrowed"]) if "borrowed" in file else []
    for table in file["cases"]:
        for parameters in _combinations(file.get("defaults", {}) | table | overrides):
            label = f"{name}/{parameters.pop('name').format(**parameters)}"
            details = {"compared_as": label} | workload.define(parameters)
            counts = threads if details.get("measure", "seconds") == "seconds" else threads[-1:]
            if parameters.get("device") == "cuda":
                counts = [1]
            peers = tuple(filter(exists_here, parameters.pop("peers")))
            cases += [
                Case(f"{label}/t{count}", workload.__name__, count, parameters, peers, **details)
                for count in counts
            ]
    return Suite(cases, [Floor(**floor) for floor in file.get("floors", [])], Sampling(**file["sampling"]))


def _borrowed(
    name: str, threads: list[int], workload: str, suites: list[str], skip: str, peers: list[str]
) -> list[Case]:
    """Other suites' cases, run by another workload."""
    module = f"kernlet.bench.workloads.{workload}"
    return [
        replace(
            case,
            name=f"{name}/{case.name}",
            workload=module,
            peers=tuple(peers),
            compared_as=f"{name}/{case.compared_as}",
        )
        for other in suites
        for case in load(other, threads).cases
        if not re.search(skip, case.name)
    ]


def _combinations(table: dict[str, Any]) -> list[dict[str, Any]]:
    axes = [value if isinstance(value, list) and key != "peers" else [value] for key, value in table.items()]
    return [dict(zip(table, values, strict=True)) for values in itertools.product(*axes)]
