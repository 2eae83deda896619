"""Renders a model's chat template, which is a stranger's code.

Jinja's sandbox keeps a template away from Python, but not from looping for ever or filling the memory. Only a
process can be held to those limits, so each is rendered in a child, which is kept for the next.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernlet._core import Error

# Of CPU time, so that a busy machine does not count. The longest real templates compile in a tenth of it.
_SECONDS = 0.7
_SECONDS_FOR_A_MESSAGE = 1e-3
_SECONDS_FOR_A_CHARACTER = 1e-7


class _Renderer:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-S", Path(__file__).with_name("_template_renderer.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def ask(self, request: str) -> dict[str, str]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{request}\n".encode())
            self._process.stdin.flush()
        if reply := self._process.stdout.readline():
            return dict(json.loads(reply))
        if (status := self._process.wait()) == -signal.SIGPROF:
            return {"error": "it passed its limit on time"}
        return {"error": f"the process that renders it, {sys.executable}, ended with status {status}"}

    def close(self) -> None:
        # In the child of a fork, Popen finds that the process is not its own, and only closes the pipes.
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


# Threads can take from a deque and add to it at once.
_idle: deque[_Renderer] = deque()


def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


atexit.register(_close_idle)
os.register_at_fork(after_in_child=_close_idle)


def _borrow() -> _Renderer:
    with suppress(IndexError):
        while (renderer := _idle.pop()).has_ended():
            renderer.close()
        return renderer
    return _Renderer()


def _as_json(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"they hold a {type(value).__name__}")


def render(template: str, messages: Sequence[Mapping[str, Any]], **others: Any) -> str:
    try:
        variables = json.dumps(
            {"messages": messages, "tools": None, "documents": None} | others, default=_as_json
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise Error(f"the messages are not plain data: {error}") from None
    seconds = _SECONDS + _SECONDS_FOR_A_MESSAGE * len(messages) + _SECONDS_FOR_A_CHARACTER * len(variables)
    renderer = _borrow()
    try:
        reply = renderer.ask(f"[{json.dumps(template)}, {variables}, {seconds}]")
    except BaseException:
        renderer.close()  # its answer would go to the next caller
        raise
    _idle.append(renderer)
    if "error" in reply:
        raise Error(f"the chat template failed: {reply['error']}")
    return reply["text"]
