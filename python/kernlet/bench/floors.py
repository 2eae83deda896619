"""Holds measured cases to a suite's floors."""

import re
from statistics import median
from typing import NamedTuple

from kernlet.bench import figures, peers
from kernlet.bench.case import KERNLET
from kernlet.bench.figures import Result
from kernlet.bench.suite import Floor

# Whatever the peer does, a case this near to the machine's ceiling has nothing left to gain.
_NEAR_CEILING = 0.9
# One case is under its floor only if it also misses in this many more runs.
RERUNS = 3


class Verdict(NamedTuple):
    text: str
    holds: bool


def _beside(result: Result, rival: str | None) -> Result:
    """The result as if no other peer had run."""
    if rival is None:
        return result
    kept = {name: each for name, each in result["results"].items() if peers.rival(name) in (KERNLET, rival)}
    return result | {"results": kept}


def _ratio(floor: Floor, result: Result) -> float | None:
    return figures.ratio(_beside(result, floor.peer))


def _reaches(floor: Floor, result: Result, ratio: float) -> bool:
    share = figures.ceiling_share(result)
    return (_ratio(floor, result) or 0) >= ratio or (share is not None and share[1] >= _NEAR_CEILING)


def _gated(floor: Floor, results: list[Result]) -> list[Result]:
    def counts(result: Result) -> bool:
        peer, share = figures.best_peer(result), figures.ceiling_share(result)
        bound_by_dram = share is not None and share[0] == "DRAM"
        is_labelled = (peer and figures.labels(result, peer)) or any(
            map(peers.is_stand_in, result["results"])
        )
        return not is_labelled and not (floor.skips_dram_bound and bound_by_dram)

    named = [r for r in results if re.search(floor.filter, r["name"]) and "wrong" not in r]
    return [result for result in named if counts(_beside(result, floor.peer))]


def misses(floor: Floor, results: list[Result]) -> list[Result]:
    """The cases that are under the floor for the worst case, in every rerun so far too."""
    worst = floor.worst
    return [
        result
        for result in _gated(floor, results)
        if worst
        and _ratio(floor, result)
        and not any(_reaches(floor, run, worst) for run in [result, *result.get("reruns", [])])
    ]


def _memory_verdict(floor: Floor, limit: float, result: Result) -> Verdict:
    given = result["parameters"]
    factor = (figures.cost(result) - given["kv_bytes"] - floor.allowance_mb * 1e6) / given["file_bytes"]
    text = f"{factor:.2f}x the file, plus the KV cache and {floor.allowance_mb} MB (floor {limit})"
    return Verdict(f"{result['name']}: {text}", factor <= limit)


def _speed_verdict(floor: Floor, results: list[Result]) -> Verdict:
    gains = [gain for result in results if (gain := _ratio(floor, result)) is not None]
    if len(gains) < len(results):
        return Verdict(f"{floor.name}: no peer ran {len(results) - len(gains)} of its cases", False)
    parts, holds = [], True
    if floor.median:
        parts.append(f"median {median(gains):.2f}x of {len(gains)} (floor {floor.median})")
        credited = [
            max(g, floor.median * _reaches(floor, r, floor.median))
            for g, r in zip(gains, results, strict=True)
        ]
        holds = median(credited) >= floor.median
        if holds and median(gains) < floor.median:
            parts.append("held by cases at the machine's ceiling")
    if floor.worst:
        missed = misses(floor, results)
        parts.append(f"lowest {min(gains):.2f}x (floor {floor.worst})")
        if missed:
            parts.append("under it: " + " ".join(result["name"] for result in missed))
        elif min(gains) < floor.worst:
            parts.append("held on a rerun or at the machine's ceiling")
        holds = holds and not missed
    return Verdict(f"{floor.name}: {', '.join(parts)}", holds)


def verdicts(floors: list[Floor], results: list[Result]) -> list[Verdict]:
    """One for each floor that these results bear on, and one for each wrong result."""
    found = [
        Verdict(f"{r['name']}: wrong result beside {r['wrong']}", False) for r in results if "wrong" in r
    ]
    for floor in floors:
        gated = _gated(floor, results)
        if floor.times_the_file:
            found += [_memory_verdict(floor, floor.times_the_file, result) for result in gated]
        elif gated:
            found.append(_speed_verdict(floor, gated))
        elif not floor.skips_dram_bound and any(
            re.search(floor.filter, r["name"]) for r in results if "wrong" not in r
        ):
            found.append(Verdict(f"{floor.name}: not gated, since every peer that ran has a label", True))
    return found
