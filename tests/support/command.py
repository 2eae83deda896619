"""Runs the `kernlet` command as a user would, with no network."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def start(*arguments, environment=None, **streams):
    return subprocess.Popen(
        [sys.executable, "-m", "kernlet", *map(str, arguments)],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONIOENCODING": "utf-8"} | (environment or {}),
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams,
    )


def run(*arguments, stdin=b"", status=0, environment=None):
    """Gives standard output and standard error."""
    process = start(*arguments, environment=environment)
    output, errors = (stream.decode() for stream in process.communicate(stdin, 600))
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return output, errors


def run_example(name, *arguments):
    """The output of one of the C++ examples."""
    program = Path(__file__).parents[2] / f"build/dev/examples/example_{name}"
    if not program.exists():
        pytest.skip("the examples are not built; `make test` builds them")
    return subprocess.check_output([program, *map(str, arguments)], text=True)
