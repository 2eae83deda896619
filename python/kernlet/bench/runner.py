"""Runs a case's contestants in alternating rounds, between measurements of the machine's ceilings."""

import json
import os
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from kernlet import Error
from kernlet.bench.case import KERNLET, Case

_ROUNDS = 3
# A round is run again, this many times at most in a case, if a ceiling moved this much across it.
_MAX_REDOS = 3
_MAX_DRIFT = 0.15


@dataclass(frozen=True)
class Settings:
    warmup: int
    repeat: int
    max_time: float
    isa: str | None


def _summary(samples: list[float]) -> dict[str, Any]:
    p10, median, p90 = np.percentile(samples, [10, 50, 90]).tolist()
    return {"median": median, "p10": p10, "p90": p90, "samples": samples}


class Runner:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._settings = settings
        self._scratch = scratch
        self._comparisons: dict[str, dict[str, Any]] = {}

    def job(self, kind: str, **details: Any) -> dict[str, Any]:
        answer = self._scratch / "answer.json"
        job = {"kind": kind, "started": time.time(), **asdict(self._settings), **details}
        # NumPy's BLAS would start spinning threads of its own in every worker.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "KERNLET_THREADS": "1"}
        if self._settings.isa:
            environment["KERNLET_MAX_ISA"] = self._settings.isa
        command = [sys.executable, "-m", "kernlet.bench.worker", json.dumps(job), str(answer)]
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode != 0:
            return {"cannot_run": f"exit status {done.returncode}: {done.stderr.strip()[-300:]}"}
        return dict(json.loads(answer.read_text()))

    def own_job(self, kind: str, **details: Any) -> dict[str, Any]:
        """A job of Kernlet's, whose failure ends the run."""
        answer = self.job(kind, **details)
        if "cannot_run" in answer:
            raise Error(f"bench: {answer['cannot_run']}")
        return answer

    def measure(self, case: Case) -> dict[str, Any]:
        import_module(f"kernlet.bench.{case.suite}").stage(case)
        label = case.compared_as or case.name
        if label not in self._comparisons:
            self._comparisons[label] = self._compare_outputs(case)
        comparison = self._comparisons[label]
        contestants = [KERNLET, *(peer for peer in case.peers if "cannot_run" not in comparison[peer])]

        rounds = self._rounds(case, contestants)
        kept = [entry for entry in rounds if entry["kept"]]
        results = dict(comparison)
        for name in contestants:
            answers = [entry["answers"][name] for entry in kept]
            failed = next((answer for answer in answers if "cannot_run" in answer), None)
            results[name] = failed or results.get(name, {}) | _summary(
                [sample for answer in answers for sample in answer["samples"]]
            )
        probes = [probe for entry in kept for probe in entry["ceilings"]]
        ceilings = {unit: float(np.median([probe[unit] for probe in probes])) for unit in probes[0]}
        path = kept[0]["answers"][KERNLET]["path"]
        return {**asdict(case), "path": path, "results": results, "ceilings": ceilings, "rounds": rounds}

    def _contest(self, kind: str, case: Case, contestant: str, **details: Any) -> dict[str, Any]:
        run = self.own_job if contestant == KERNLET else self.job
        return run(kind, case=asdict(case), contestant=contestant, threads=case.threads, **details)

    def _compare_outputs(self, case: Case) -> dict[str, Any]:
        output = self._scratch / "output.npy"
        self._contest("output", case, KERNLET, output=str(output))
        ours = np.load(output)
        comparison = {}
        for peer in case.peers:
            comparison[peer] = self._contest("output", case, peer, output=str(output))
            if "cannot_run" in comparison[peer]:
                continue
            theirs = np.load(output)
            error = comparison[peer]["output_error"] = float(
                np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
            )
            if not error <= case.tolerance:
                raise Error(
                    f"bench: {case.name}: outputs differ from {peer}'s by {error:.2g}; "
                    f"expected at most {case.tolerance}"
                )
        return comparison

    def _rounds(self, case: Case, contestants: list[str]) -> list[dict[str, Any]]:
        rounds: list[dict[str, Any]] = []
        wanted = 1 if case.measure == "memory" else _ROUNDS
        before = self.own_job("ceilings", threads=case.threads)
        kept = 0
        while kept < wanted:
            order = contestants[:: 1 if kept % 2 == 0 else -1]
            answers = {name: self._contest("measure", case, name) for name in order}
            after = self.own_job("ceilings", threads=case.threads)
            drift = max(
                max(before[unit], after[unit]) / min(before[unit], after[unit]) - 1 for unit in before
            )
            keep = drift <= _MAX_DRIFT or case.measure == "memory" or len(rounds) - kept >= _MAX_REDOS
            rounds.append(
                {
                    "order": order,
                    "answers": answers,
                    "ceilings": [before, after],
                    "drift": drift,
                    "kept": keep,
                }
            )
            kept += keep
            before = after
        return rounds
