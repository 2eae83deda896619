"""A dense product, as every peer is given it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernlet._arguments import Array


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """On a cache line, so that no contestant wins by the luck of the allocator."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    first = -memory.ctypes.data % 64
    return np.ndarray(shape, dtype, memory, first)


@dataclass(frozen=True)
class Product:
    """out = (a - a_zero_point) @ b + bias. Each operand is dense, in row-major or column-major order."""

    a: Array
    b: Array
    bias: Array | None
    out: Array
    # A peer may then pack it ahead of the timing.
    constant_b: bool
    a_zero_point: int

    @property
    def is_integer(self) -> bool:
        return bool(self.out.dtype == np.int32)

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.a.shape[-2], self.b.shape[-1], self.a.shape[-1]


def is_transposed(operand: Array) -> bool:
    return not operand.flags.c_contiguous


def leading_dimension(operand: Array) -> int:
    return int(operand.shape[-2 if is_transposed(operand) else -1])
