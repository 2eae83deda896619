"""What a suite is made of."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernlet import last_path
from kernlet._arguments import Array

KERNLET = "kernlet"


@dataclass(frozen=True)
class Case:
    name: str
    # The module whose `prepare(case, contestant)` sets the case up in a worker.
    workload: str
    threads: int
    parameters: dict[str, Any]
    # Each is a peer, then "+" and a choice of its settings. The best of them is the one compared.
    peers: tuple[str, ...]
    # "seconds" for repeated calls, or "start-up" or "memory" for one call in a new process.
    measure: str = "seconds"
    # What one call gets through: "tokens", "f32_flops", "f64_flops", "int8_ops" or "bytes". "footprint" is
    # how many of those bytes are distinct, where a call reads some twice.
    work: dict[str, float] = field(default_factory=dict)
    # The most that outputs may differ from a peer's, as relative L2 error.
    tolerance: float = 0.0
    # Cases with the same label give the same output, so it is compared once.
    compared_as: str | None = None

    @property
    def device(self) -> str:
        return str(self.parameters.get("device", "cpu"))


@dataclass(frozen=True)
class Prepared:
    """A case as one contestant runs it."""

    call: Callable[[], object]
    # A short computation whose result is compared between contestants.
    output: Callable[[], Array]
    # Of the inputs, to prove that every contestant had the same.
    checksum: str
    # Untimed, before each call.
    reset: Callable[[], object] | None = None
    # For byte products, `output` is on inputs too small to saturate. This checks the timed ones.
    is_exact: Callable[[], bool] = lambda: True
    # Of Kernlet's kernel, once the case has run.
    path: Callable[[], str] = last_path


class CannotRun(Exception):
    """The contestant has no way to run the case."""


def checksum(*inputs: Array) -> str:
    total = 0
    for array in inputs:
        total = zlib.crc32(np.ravel(array, "K").view(np.uint8).data, total)
    return f"{total:08x}"
