"""Results go to standard output; progress and statistics go to standard error."""

import errno
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# A model's text, or a file's, must not be able to steer the terminal. A pipe often ends at one too.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def write(text: str) -> None:
    if sys.stdout is None:
        raise BrokenPipeError(errno.EPIPE, "standard output is closed")
    sys.stdout.buffer.write(_CONTROL.sub("", text).encode(sys.stdout.encoding, "replace"))
    sys.stdout.buffer.flush()


def note(text: str, end: str = "\n") -> None:
    if sys.stderr is not None:  # print() would fall back on standard output
        print(_CONTROL.sub("?", text), end=end, file=sys.stderr, flush=True)


@contextmanager
def exiting_at_once_on_ctrl_c() -> Iterator[None]:
    """For a download, whose threads an ordinary exit would wait for. The next run takes it up again."""
    usual = signal.getsignal(signal.SIGINT)
    if usual != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a callback for the share done. Nothing shows until it is called."""
    console = Console(stderr=True)
    columns = (TextColumn(label), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False)
    task = bar.add_task(label, total=1)

    def on_terminal(done: float) -> None:
        bar.start()
        bar.update(task, completed=done, refresh=True)

    def in_log(done: float) -> None:
        # A line for each quarter, once the work has proved slow.
        state = bar.tasks[0]
        if int(done * 4) > int(state.completed * 4) and (state.elapsed or 0) > 2:
            note(f"{label}: {done:.0%}")
        bar.update(task, completed=done)

    try:
        yield on_terminal if console.is_terminal else in_log
    finally:
        if bar.live.is_started:
            bar.stop()
