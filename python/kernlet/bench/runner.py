"""Compares a group of cases' outputs, then times them in alternating rounds between ceilings."""

from collections.abc import Callable
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from kernlet import Error
from kernlet.bench import peers
from kernlet.bench.case import KERNLET, Case
from kernlet.bench.figures import MAX_DRIFT, Result, footprint
from kernlet.bench.processes import Processes
from kernlet.bench.suite import Sampling

# A round is run again, this many times at most in a group, if a ceiling moved too far across it.
_MAX_REDOS = 3


Answer = dict[str, Any]


def groups(cases: list[Case], most: int) -> list[list[Case]]:
    """Cases that can share a process. Big ones go together, to keep the others' rounds short."""
    found: list[list[Case]] = []
    open_groups: dict[object, list[Case]] = {}
    for case in cases:
        key = (case.threads, case.parameters.get("dtype"), max(case.work.values(), default=0) >= 1e9)
        if key not in open_groups or len(open_groups[key]) == most:
            found.append([])
            open_groups[key] = found[-1]
        open_groups[key].append(case)
    return found


def _summary(samples: list[float]) -> dict[str, Any]:
    p10, median, p90, p99 = np.percentile(samples, [10, 50, 90, 99]).tolist()
    return {"median": median, "p10": p10, "p90": p90, "p99": p99, "samples": samples}


def _compare(case: Case, ours: Path, theirs: Path) -> Answer:
    own, other = np.load(ours), np.load(theirs)
    error = float(np.linalg.norm(own - other) / np.linalg.norm(other))
    if error <= case.tolerance:
        return {"output_error": error}
    return {"cannot_run": f"outputs differ by {error:.2g}, over {case.tolerance}", "differs": True}


class Runner:
    def __init__(self, processes: Processes, missing: dict[str, str]) -> None:
        """`missing` has the libraries that are not installed, each with the reason."""
        self._processes = processes
        self._missing = missing
        self._comparisons: dict[str, dict[str, Answer]] = {}
        # The outputs of Kernlet's that are wrong, each with what shows it.
        self._wrong: dict[str, str] = {}

    def measure(
        self, cases: list[Case], sampling: Sampling, progress: Callable[[float], None] = lambda done: None
    ) -> list[Result]:
        if self._processes.reports_amx and cases[0].device == "cpu":
            cases = [
                replace(
                    case,
                    peers=(
                        *case.peers,
                        *(f"{peer}+amx" for peer in case.peers if not peers.is_stand_in(peer)),
                    ),
                )
                for case in cases
            ]
        for case in cases:
            getattr(import_module(case.workload), "stage", lambda case: None)(case)
        self._compare_outputs([case for case in cases if _label(case) not in self._comparisons])
        entrants = {case.name: self._entrants(case) for case in cases}
        timed = [case for case in cases if entrants[case.name]]
        rounds = self._rounds(timed, entrants, sampling, progress) if timed else []
        return [self._result(case, entrants[case.name], rounds) for case in cases]

    def _contest(self, kind: str, contestant: str, cases: list[Case], **details: Any) -> dict[str, Answer]:
        """Each case's answer, by its name."""
        if peers.library(contestant) in self._missing:
            answer = {"cannot_run": self._missing[peers.library(contestant)]}
        else:
            details["cases"] = [asdict(case) for case in cases]
            answer = self._processes.job(kind, contestant, cases[0].threads, **details)
        answers: list[Any] = [answer] * len(cases) if "cannot_run" in answer else list(answer["cases"])
        if contestant == KERNLET and (
            failed := next((each for each in answers if "cannot_run" in each), None)
        ):
            raise Error(f"bench: {failed['cannot_run']}")
        return {
            case.name: each | {"held": answer.get("held", True)}
            for case, each in zip(cases, answers, strict=True)
        }

    def _compare_outputs(self, cases: list[Case]) -> None:
        def run(contestant: str, taken: list[Case], side: str) -> dict[str, Answer]:
            return self._contest(
                "output", contestant, taken, outputs=[str(file(case, side)) for case in taken]
            )

        def file(case: Case, side: str) -> Path:
            return self._processes.scratch / f"{side}{cases.index(case)}.npy"

        if not cases:
            return
        own = run(KERNLET, cases, "ours")
        for case in cases:
            self._comparisons[_label(case)] = {}
        named = dict.fromkeys(peer for case in cases for peer in case.peers)
        for peer in sorted(named, key=peers.is_stand_in):
            taken = [case for case in cases if peer in case.peers and self._is_wanted(peer, case)]
            if not taken:
                continue
            for case, answer in zip(taken, run(peer, taken, "theirs").values(), strict=True):
                if "cannot_run" not in answer:
                    _require_same_inputs(case, peer, own[case.name], answer)
                    flaws = {
                        "saturates": not answer["exact"],
                        "not held": not answer["held"],
                        "AMX": "amx" in peers.options(peer),
                        "matrix units": peers.library(peer) == "accelerate",
                        "stands in": peers.is_stand_in(peer),
                    }
                    outputs = file(case, "ours"), file(case, "theirs")
                    answer = {} if peers.times_itself(peer) else _compare(case, *outputs)
                    answer["labels"] = [label for label, applies in flaws.items() if applies]
                self._comparisons[_label(case)][peer] = answer
        for case in cases:
            answers = self._comparisons[_label(case)]
            differing = [peer for peer, answer in answers.items() if "differs" in answer]
            if not own[case.name]["exact"]:
                self._wrong[_label(case)] = "NumPy: its product of full-range bytes is not exact"
            elif differing and not any("output_error" in answer for answer in answers.values()):
                self._wrong[_label(case)] = f"{differing[0]}: {answers[differing[0]]['cannot_run']}"

    def _is_wanted(self, peer: str, case: Case) -> bool:
        others = {
            name: answer
            for name, answer in self._comparisons[_label(case)].items()
            if not peers.is_stand_in(name)
        }
        return not peers.is_stand_in(peer) or all(
            "cannot_run" in answer and "differs" not in answer and peers.library(name) not in self._missing
            for name, answer in others.items()
        )

    def _entrants(self, case: Case) -> list[str]:
        comparison = self._comparisons[_label(case)]
        agreeing = [peer for peer, answer in comparison.items() if "cannot_run" not in answer]
        return [] if _label(case) in self._wrong else [KERNLET, *agreeing]

    def _rounds(
        self,
        cases: list[Case],
        entrants: dict[str, list[str]],
        sampling: Sampling,
        progress: Callable[[float], None],
    ) -> list[dict[str, Any]]:
        # DRAM is the ceiling only for data that no cache holds. For the rest, it is a copy of as many bytes.
        cache = self._processes.host["last_level_cache"]
        sizes = [int(footprint(case.work)) if footprint(case.work) <= 2 * cache else 0 for case in cases]

        # Far past the cache, but no more: in a virtual machine, new pages take longer than the probe.
        read_bytes = min(max(4 * cache, 128 << 20), 512 << 20)

        def ceilings() -> dict[str, Any]:
            answer = self._processes.own_job(
                "ceilings", cases[0].threads, device=cases[0].device, copies=sizes, read_bytes=read_bytes
            )
            return answer | {
                "copies": {case.name: rate for case, rate in zip(cases, answer["copies"], strict=True)}
            }

        contestants = list(dict.fromkeys(name for case in cases for name in entrants[case.name]))
        once = cases[0].measure == "memory"
        rounds: list[dict[str, Any]] = []
        before, kept = ceilings(), 0
        while kept < (1 if once else sampling.rounds):
            order = contestants[:: 1 if kept % 2 == 0 else -1]
            answers = {}
            for place, name in enumerate(order):
                progress((kept + place / len(order)) / sampling.rounds)
                taken = [case for case in cases if name in entrants[case.name]]
                answers[name] = self._contest("measure", name, taken, **asdict(sampling))
            after = ceilings()
            pairs = [(rate, after["rates"][unit]) for unit, rate in before["rates"].items()]
            drift = max(max(pair) / min(pair) - 1 for pair in pairs)
            keep = drift <= MAX_DRIFT or once or len(rounds) - kept >= _MAX_REDOS
            rounds.append({"answers": answers, "ceilings": [before, after], "drift": drift, "kept": keep})
            kept += keep
            before = after
        return rounds

    def _result(self, case: Case, entrants: list[str], group_rounds: list[dict[str, Any]]) -> Result:
        results = dict(self._comparisons[_label(case)])
        if not entrants:
            return {**asdict(case), "results": results, "wrong": self._wrong[_label(case)]}
        rounds = [_own_part(entry, case.name) for entry in group_rounds]
        kept = [entry for entry in rounds if entry["kept"]]
        own = kept[0]["answers"][KERNLET]
        for name in entrants:
            answers = [entry["answers"][name] for entry in kept]
            if failed := next((answer for answer in answers if "cannot_run" in answer), None):
                results[name] = {"cannot_run": failed["cannot_run"]}
                continue
            for answer in answers:
                _require_same_inputs(case, name, own, answer)
            results[name] = results.get(name, {}) | _summary(
                [x for answer in answers for x in answer["samples"]]
            )
        probes = [probe for entry in kept for probe in entry["ceilings"]]
        # Neighbours only ever slow a probe, and a ceiling that is too low would excuse a slow case.
        ceilings = {unit: max(probe[unit] for probe in probes) for unit in probes[0]}
        measured = {"path": own["path"], "checksum": own["checksum"], "ceilings": ceilings, "rounds": rounds}
        if "census" in own:
            measured["census"] = own["census"]
        return {**asdict(case), "results": results, **measured}


def _label(case: Case) -> str:
    return case.compared_as or case.name


def _require_same_inputs(case: Case, contestant: str, own: Answer, other: Answer) -> None:
    if not peers.times_itself(contestant) and other["checksum"] != own["checksum"]:
        raise Error(f"bench: {case.name}: {contestant} was not given the same inputs as the others")


def _own_part(group_round: dict[str, Any], name: str) -> dict[str, Any]:
    """One case's share of a round."""
    answers = {who: each[name] for who, each in group_round["answers"].items() if name in each}
    probes = [
        probe["rates"] | ({"copy_bytes": probe["copies"][name]} if probe["copies"][name] else {})
        for probe in group_round["ceilings"]
    ]
    return group_round | {"order": list(answers), "answers": answers, "ceilings": probes}
