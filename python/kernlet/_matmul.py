"""Dense matrix products.

Each first offers its arguments to the compiled module as they are, since converting them costs more than
a small product. The module answers None if one needs it.
"""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet import _core
from kernlet._arguments import FLOAT_NAMES, Array, Tensor, as_array, known, real, require_writable
from kernlet._core import Error

_REALS = FLOAT_NAMES | {"float64": "f64"}
_BYTES = {"uint8": "u8", "int8": "i8"}
_SUMS = {"int32": "i32"}


def _checked(operation: str, name: str, value: Tensor, types: dict[str, str]) -> Array:
    if isinstance(value, PackedMatrix):
        raise Error(f"{operation}: {name} is a PackedMatrix, which only a product's b can be")
    return known(operation, name, value, types)


def _input(operation: str, name: str, value: Tensor, types: dict[str, str]) -> Array:
    array = _checked(operation, name, value, types)
    return array if array.flags.aligned else array.copy()


class PackedMatrix(_core.PackedMatrix):
    """A constant `b` [K, N] for `matmul`, `gemm` or `matmul_integer`, copied and packed once."""

    def __init__(self, b: Tensor) -> None:
        matrix = _input("PackedMatrix", "b", b, _REALS | _BYTES)
        super().__init__(matrix)
        self._shape, self._dtype = matrix.shape, matrix.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def __repr__(self) -> str:
        return f"PackedMatrix(shape={self.shape}, dtype={self.dtype})"


def _operands(operation: str, a: Tensor, b: Tensor, types: dict[str, str]) -> tuple[Array, Any]:
    return _input(operation, "a", a, types), (
        b if isinstance(b, PackedMatrix) else _input(operation, "b", b, types)
    )


def _into(operation: str, out: Tensor | None, types: dict[str, str], kernel: Callable[[Any], Array]) -> Array:
    if out is None:
        return kernel(None)
    target = _checked(operation, "out", out, types)
    require_writable(operation, out, target)
    if target.flags.aligned:
        return kernel(target)
    target[...] = kernel(np.empty_like(target))
    return target


def matmul(a: Tensor, b: Tensor | PackedMatrix, *, out: Tensor | None = None) -> Array:
    """a @ b by NumPy's rules, for operands of one type: float32, float64, float16 or bfloat16.

    Half types are summed in float32, which `out` may then have. `out` may not overlap an operand.
    """
    result: Array | None = _core.matmul(a, b, out)
    if result is not None:
        return result
    operands = _operands("matmul", a, b, _REALS)
    return _into("matmul", out, _REALS, lambda target: _core.matmul(*operands, target))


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
    result: Array | None = _core.gemm(a, b, c, alpha, beta, out)
    if result is not None:
        return result
    left, right = _operands("gemm", a, b, _REALS)
    if isinstance(c, numbers.Real):
        c = np.array(real("gemm", "c", c), np.float64 if left.dtype == np.float64 else np.float32)
    bias = None if c is None else _input("gemm", "c", c, _REALS)
    factors = real("gemm", "alpha", alpha), real("gemm", "beta", beta)
    return _into("gemm", out, _REALS, lambda target: _core.gemm(left, right, bias, *factors, target))


def _zero_point(name: str, value: Tensor, dtype: Any) -> Array:
    array = as_array("matmul_integer", name, value)
    limits = np.iinfo(dtype)
    if array.dtype.kind not in "iu" or ((array < limits.min) | (array > limits.max)).any():
        raise Error(
            f"matmul_integer: {name} is {value!r:.60}; expected integers from {limits.min} to {limits.max}"
        )
    return _input("matmul_integer", name, array.astype(dtype), _BYTES)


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
    result: Array | None = _core.matmul_integer(a, b, a_zero_point, b_zero_point, out)
    if result is not None:
        return result
    left, right = _operands("matmul_integer", a, b, _BYTES)
    if right.dtype.name not in _BYTES:
        raise Error(f"matmul_integer: b has type {right.dtype}; expected uint8 or int8")
    of_a = _zero_point("a_zero_point", a_zero_point, left.dtype)
    of_b = _zero_point("b_zero_point", b_zero_point, right.dtype)
    return _into(
        "matmul_integer", out, _SUMS, lambda target: _core.matmul_integer(left, right, of_a, of_b, target)
    )
