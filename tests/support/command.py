"""Runs programs as a user would. The `kernlet` command gets no network."""

import os
import signal
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def start(*arguments, environment=None, **streams):
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(
        [sys.executable, "-m", "kernlet", *map(str, arguments)],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONIOENCODING": "utf-8"} | (environment or {}),
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams,
    )
    signal.signal(signal.SIGINT, inherited)
    return process


def shown(text):
    """As the command prints a model's text."""
    return "".join(letter for letter in text if letter in "\t\n" or unicodedata.category(letter) != "Cc")


def run(*arguments, stdin=b"", status=0, environment=None):
    """Gives standard output and standard error."""
    process = start(*arguments, environment=environment)
    output, errors = (stream.decode() for stream in process.communicate(stdin, 600))
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return output, errors


def run_example(name, *arguments):
    """The output of one of the C++ examples."""
    program = ROOT / f"build/dev/examples/example_{name}"
    if not program.exists():
        pytest.skip("the examples are not built; `make test` builds them")
    return output_of(program, *arguments)


def run_python(program, *arguments):
    """The output of a program that needs a process of its own."""
    return output_of(sys.executable, "-c", program, *arguments, timeout=600)


def output_of(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout
