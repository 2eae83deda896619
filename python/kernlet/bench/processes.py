"""Starts each job in a new process, with the settings that its contestant gets."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from kernlet import Error
from kernlet._host import proc_field
from kernlet.bench import peers
from kernlet.bench.case import KERNLET

# What goes past each of Kernlet's targets: x86's flags, and on Arm the next variant.
_BEYOND = {
    "portable": {"avx", "neon-base"},
    "neon-base": {"neon-dotprod"},
    "neon-dotprod": {"neon-i8mm"},
    "neon-i8mm": set(),
    "avx2-base": {"avx512f", "avx_vnni"},
    "avx2-vnni": {"avx512f"},
    "avx512-base": {"avx512_vnni"},
    "avx512-vnni": {"avx512_bf16", "amx_tile"},
    "avx512-bf16": {"amx_tile"},
}
# Some images set these, and they would hold OpenBLAS back.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Processes:
    def __init__(self, isa: str | None, scratch: Path, on_gpu: bool = False) -> None:
        self.scratch = scratch
        self._isa: str | None = None
        self.hold: str | None = None
        self.reports_amx = False
        self.host = self.own_job("describe")
        flags = {*(proc_field("cpuinfo", "flags") or "").split(), *self.host["available_isas"]}
        # Only peers on x86 have settings that hold them to a target.
        self._can_hold = "neon-base" not in flags
        self._isa = isa or os.environ.get("KERNLET_MAX_ISA")
        if self._isa:
            self.host = self.job("describe", KERNLET)
        if fault := self.host.get("cannot_run"):
            raise Error(fault.replace("KERNLET_MAX_ISA", "--isa") if isa else fault)
        del self.host["threads"]  # each case has its own
        # The host's instructions do not bear on a GPU's cases, and an unheld peer would waive their floors.
        if not on_gpu:
            self.hold, self.reports_amx = peer_ceiling(self.host["isa_variant"], bool(self._isa), flags)

    def job(self, kind: str, contestant: str, threads: int = 1, **details: Any) -> dict[str, Any]:
        # NumPy's BLAS would start spinning threads of its own in every worker.
        environment = {key: value for key, value in os.environ.items() if key not in _UNSET}
        environment |= {
            "OPENBLAS_NUM_THREADS": "1",
            "KERNLET_THREADS": "1",
            "KERNLET_MAX_ISA": self._isa or "",
        }
        hold = None if contestant == KERNLET or "amx" in peers.options(contestant) else self.hold
        if contestant != KERNLET:
            environment |= peers.module(contestant).environment(threads, hold if self._can_hold else None)
        job = {
            "kind": kind,
            "contestant": contestant,
            "threads": threads,
            "hold": hold,
            "can_hold": hold is not None and self._can_hold,
            "started": time.time(),
        }
        answer = self.scratch / "answer.json"
        done = subprocess.run(
            [sys.executable, "-m", "kernlet.bench.worker", str(answer)],
            input=json.dumps(job | details),
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode != 0:
            return {"cannot_run": f"exit status {done.returncode}: {done.stderr.strip()[-300:]}"}
        return dict(json.loads(answer.read_text()))

    def own_job(self, kind: str, threads: int = 1, **details: Any) -> dict[str, Any]:
        """A job of Kernlet's, whose failure ends the run."""
        answer = self.job(kind, KERNLET, threads, **details)
        if "cannot_run" in answer:
            raise Error(f"bench: {answer['cannot_run']}")
        return answer


def peer_ceiling(variant: str, asked: bool, flags: set[str]) -> tuple[str | None, bool]:
    """The target to hold peers to, if the CPU goes past it, and whether to run them with AMX as well.

    Kernlet has no AMX code, so floors are against peers without it.
    """
    has_amx = "amx_tile" in flags
    return variant if (asked or has_amx) and flags & _BEYOND[variant] else None, has_amx and not asked
