"""What a suite is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kernlet._arguments import Array

KERNLET = "kernlet"


@dataclass(frozen=True)
class Case:
    name: str
    # The module under kernlet.bench whose `prepare(case, contestant)` sets the case up in a worker.
    suite: str
    threads: int
    parameters: dict[str, Any]
    # Each is a peer with one choice of its settings; the best of them is the one compared.
    peers: tuple[str, ...]
    # "seconds" for repeated calls, or "start-up" or "memory" for one call in a new process.
    measure: str = "seconds"
    # What one call gets through, by unit: "tokens", "int8_ops" or "bytes".
    work: dict[str, float] = field(default_factory=dict)
    # The most that outputs may differ from a peer's, as relative L2 error.
    tolerance: float = 0.0
    # Cases with the same label give the same output, so it is compared once.
    compared_as: str | None = None


@dataclass(frozen=True)
class Prepared:
    """A case as one contestant runs it."""

    call: Callable[[], object]
    # A short computation whose result is compared between contestants.
    output: Callable[[], Array]
    # Untimed, before each call.
    reset: Callable[[], object] = lambda: None


class CannotRun(Exception):
    """The contestant has no way to run the case."""
