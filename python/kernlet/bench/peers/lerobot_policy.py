"""LeRobot's Diffusion Policy. It needs a Python and a PyTorch of its own, so it runs in a child process."""

import os
import pickle
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

from kernlet.bench.case import CannotRun
from kernlet.bench.peers.pytorch import environment, hold

__all__ = ["LeRobot", "describe", "environment", "hold"]

_REMEDY = "set KERNLET_LEROBOT_PYTHON to a Python that has lerobot[diffusion,dataset] and onnx"


class LeRobot:
    """Calls the methods of `lerobot_server.Server`. `library` is a folder with another version of LeRobot."""

    def __init__(self, python: str | None = None, library: str | None = None) -> None:
        program = python or os.environ.get("KERNLET_LEROBOT_PYTHON") or sys.executable
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process
        try:
            self._process = subprocess.Popen(
                [program, "-P", str(Path(__file__).with_name("lerobot_server.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env=os.environ | {"PYTHONPATH": library or ""},
            )
        except OSError as error:
            raise CannotRun(f"{error}: {_REMEDY}") from None
        weakref.finalize(self, self._process.communicate)

    def __call__(self, method: str, *arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            self._process.wait()
            self._errors.seek(0)
            reason = self._errors.read().decode(errors="replace").strip()
            last = reason.rpartition("\n")[2]
            raise CannotRun(f"{last}: {_REMEDY}" if "No module" in last else reason[-2000:]) from None


def describe() -> dict[str, str]:
    return {"version": LeRobot()("version")}
