"""The JSON file of a run, and the comparison of two."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernlet import Error
from kernlet.bench import figures, table

VERSION = 1
# A whole run of every suite takes about 10 MB.
_MAX_BYTES = 256 << 20
# How much worse a case must get to count, on a dedicated machine. On a shared one it is a tie's width.
_QUIET_NOISE = 0.03


def save(run: dict[str, Any], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # In one step, so that an interrupted run leaves the cases that it finished.
    unfinished = path.with_suffix(".tmp")
    unfinished.write_text(json.dumps({"version": VERSION} | run) + "\n")
    unfinished.replace(path)


@dataclass(frozen=True)
class _Case:
    shown: str
    cost: float | None  # None if its result was wrong
    peer_costs: dict[str, float]


@dataclass(frozen=True)
class _Run:
    machine: str
    shared: bool
    cases: dict[str, _Case]


def _read_case(result: figures.Result) -> _Case:
    if "wrong" in result:
        return _Case("WRONG", None, {})
    cost, peer_costs = (
        figures.cost(result),
        {name: figures.cost(result, name) for name in figures.timed_peers(result)},
    )
    if not all(0 < each < math.inf for each in (cost, *peer_costs.values())):
        raise ValueError(f"a median of {result['name']} is not a positive number")
    return _Case(table.figure(result), cost, peer_costs)


def _read(path: Path) -> _Run:
    if path.stat().st_size > _MAX_BYTES:
        raise Error(f"{path}: over {_MAX_BYTES >> 20} MB; expected the JSON that kernlet bench writes")
    try:
        run = json.loads(path.read_bytes())
        if run["version"] != VERSION:
            raise ValueError(
                f"it has version {run['version']!r:.20}, and this Kernlet reads version {VERSION}"
            )
        cases = {str(result["name"]): _read_case(result) for result in run["cases"]}
        if len(cases) < len(run["cases"]):
            raise ValueError("two cases have one name")
        return _Run(
            f"{run['host']['cpu']}, {run['host']['isa_variant']}", run["machine"] != "dedicated", cases
        )
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise Error(f"{path} is not a result of kernlet bench: {cause}") from None


def compare(old_path: Path, new_path: Path) -> tuple[list[str], int]:
    """Lines to show, and how many cases got worse.

    A case got worse if it slowed down, and by more than the peers in the same runs did.
    """
    old, new = _read(old_path), _read(new_path)
    if not old.cases.keys() & new.cases.keys():
        raise Error(f"{old_path} and {new_path} have no case in common")
    noise = figures.TIE if old.shared or new.shared else _QUIET_NOISE
    rows, worse = [], 0
    for name in new.cases | old.cases:
        before, after = old.cases.get(name), new.cases.get(name)
        shown = before.shown if before else "-", after.shown if after else "-"
        if not (before and before.cost and after and after.cost):
            broke = after is not None and after.cost is None
            rows.append(
                (0 if broke else math.inf, table.Row(name, *shown, "-", "WORSE" if broke else "not compared"))
            )
            worse += broke
            continue
        gain = beside_peers = before.cost / after.cost
        notes = []
        if common := before.peer_costs.keys() & after.peer_costs.keys():
            beside_peers *= min(after.peer_costs[peer] for peer in common) / min(
                before.peer_costs[peer] for peer in common
            )
            notes.append(f"{beside_peers:.2f}x relative to the peer")
        if max(gain, beside_peers) < 1 - noise:
            notes.append("WORSE")
            worse += 1
        rows.append((gain, table.Row(name, *shown, f"{gain:.2f}x", "; ".join(notes))))
    lines = [
        str(table.Row("case", "old", "new", "gain", "notes")),
        *(str(row) for _, row in sorted(rows)),
        "",
    ]
    if dropped := old.cases.keys() - new.cases.keys():
        lines.append(f"Not in the new run: {len(dropped)} of the old one's {len(old.cases)} cases")
    if old.machine != new.machine:
        lines.append(f"The machines differ: {old.machine}; {new.machine}")
    return [*lines, f"Worse by over {noise:.0%}: {worse} of {len(rows)} cases"], worse
