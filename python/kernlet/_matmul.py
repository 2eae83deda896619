"""Dense matrix products."""

from typing import Any

import numpy as np

from kernlet import _core
from kernlet._arguments import Array, Tensor, known


class PackedMatrix(_core.PackedMatrix):
    """A constant `b` [K, N] for `matmul`, `gemm` or `matmul_integer`, copied and packed once."""

    def __init__(self, b: Tensor) -> None:
        matrix = known("PackedMatrix", "b", b)
        super().__init__(matrix)
        self._shape, self._dtype = matrix.shape, matrix.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """[K, N]."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the array that it was packed from."""
        return self._dtype

    def __repr__(self) -> str:
        return f"PackedMatrix(shape={self.shape}, dtype={self.dtype})"


def matmul(a: Tensor, b: Tensor | PackedMatrix, *, out: Tensor | None = None) -> Array:
    """a @ b by NumPy's rules, for operands of one type: float32, float64, float16 or bfloat16.

    Half types are summed in float32, which `out` may then have. `out` may not overlap an operand.
    """
    result: Array = _core.matmul(a, b, out)
    return result


def gemm(
    a: Tensor,
    b: Tensor | PackedMatrix,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    *,
    out: Tensor | None = None,
) -> Array:
    """alpha * a @ b + beta * c, where `c` is a number or an array that broadcasts to the result.

    `c` is not changed unless it is also `out`, and is not read if beta is 0.
    """
    result: Array = _core.gemm(a, b, c, alpha, beta, out)
    return result


def matmul_integer(
    a: Tensor,
    b: Tensor | PackedMatrix,
    a_zero_point: Tensor = 0,
    b_zero_point: Tensor = 0,
    *,
    out: Tensor | None = None,
) -> Array:
    """(a - a_zero_point) @ (b - b_zero_point) as int32, for operands in uint8 or int8.

    A zero point is one integer, or one for each row of `a` or column of `b`. The result is exact, and wraps
    around if it does not fit.
    """
    result: Array = _core.matmul_integer(a, b, a_zero_point, b_zero_point, out)
    return result
