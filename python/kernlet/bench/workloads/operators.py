"""What the operator suites share. A case's `family` names the module whose `build` makes its `Operator`."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from kernlet._arguments import Array, bfloat16
from kernlet.bench import peers
from kernlet.bench.case import KERNLET, Case, Prepared, checksum
from kernlet.bench.peers.operator import Operator, Results
from kernlet.bench.peers.product import aligned_empty

# How far two right results may differ. Peers round half types at more steps than Kernlet does.
_TOLERANCES = {"f32": 1e-5, "f64": 1e-7, "f16": 2e-3, "bf16": 1e-2}
# Inputs repeat after this many values, a prime, since drawing them would take longer than the case.
_PERIOD = 100_003


def sizes(text: str | int) -> tuple[int, ...]:
    return tuple(int(size) for size in str(text).split("x"))


class Arrays:
    """Makes a case's arrays. Unless it `fills` them, they touch no memory."""

    def __init__(self, dtype: str, fills: bool = True) -> None:
        self.dtype = np.dtype(bfloat16() if dtype == "bf16" else f"float{dtype[1:]}")
        self._random = np.random.default_rng(0) if fills else None

    def empty(self, *shape: int, dtype: Any = None, offset: int = 0) -> Array:
        """`offset` elements past a cache line."""
        return aligned_empty((math.prod(shape) + offset,), dtype or self.dtype)[offset:].reshape(shape)

    def gaussian(
        self, *shape: int, deviation: float = 1, positive: bool = False, dtype: Any = None, offset: int = 0
    ) -> Array:
        """Booleans are True five times in six."""
        array = self.empty(*shape, dtype=dtype, offset=offset)
        if self._random:
            values: Array = self._random.standard_normal(min(array.size, _PERIOD)) * deviation
            values = values < 1 if dtype is bool else np.abs(values) + 0.25 if positive else values
            array[...] = np.resize(values.astype(array.dtype), shape)
        return array

    def like(self, source: Array) -> Array:
        array = self.empty(*source.shape, dtype=source.dtype)
        array[...] = source
        return array


def _family(given: dict[str, Any]) -> Any:
    return import_module(f"{__package__}.{given['family']}")


def define(given: dict[str, Any]) -> dict[str, Any]:
    family = _family(given)
    operator = family.build(given, Arrays(given["dtype"], fills=False))
    moved = sum(array.nbytes for array in (operator.inputs | operator.constants | operator.outputs).values())
    work = {"bytes": float(moved)} | getattr(family, "work", lambda *_: {})(given, operator)
    return {"work": work, "tolerance": given.get("tolerance", _TOLERANCES[given["dtype"]])}


def build(given: dict[str, Any]) -> Operator:
    operator: Operator = _family(given).build(given, Arrays(given["dtype"]))
    return operator


def prepare(case: Case, contestant: str) -> Prepared:
    operator = build(case.parameters)
    results: Results
    if contestant == KERNLET:
        call, results = operator.own(), lambda: list(operator.outputs.values())
    else:
        call, results = peers.module(contestant).operator_call(
            operator, peers.options(contestant), case.threads
        )

    def output() -> Array:
        call()
        return np.concatenate([array.astype(np.float64).reshape(-1) for array in results()])

    return Prepared(call, output, checksum(*operator.inputs.values(), *operator.constants.values()))
