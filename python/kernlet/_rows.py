"""Softmax and the reductions. A result has the type of x, or of `out`."""

from typing import TypeAlias

from kernlet import _core
from kernlet._arguments import Array, Tensor, as_array

# None is every axis.
Axes: TypeAlias = int | tuple[int, ...] | None

_SUM, _MEAN, _MAX, _MIN = range(4)


def softmax(x: Tensor, axis: int = -1, *, out: Tensor | None = None) -> Array:
    """exp(x) / sum(exp(x)) along an axis."""
    return _core.softmax(False, x, axis, out)


def log_softmax(x: Tensor, axis: int = -1, *, out: Tensor | None = None) -> Array:
    """x - log(sum(exp(x))) along an axis."""
    return _core.softmax(True, x, axis, out)


def sum(x: Tensor, axis: Axes = None, *, keepdims: bool = False, out: Tensor | None = None) -> Array:
    """The sum along an axis, several, or all."""
    return _core.reduce(_SUM, x, axis, bool(keepdims), out)


def mean(x: Tensor, axis: Axes = None, *, keepdims: bool = False, out: Tensor | None = None) -> Array:
    """The mean along an axis, several, or all."""
    return _core.reduce(_MEAN, x, axis, bool(keepdims), out)


def max(x: Tensor, axis: Axes = None, *, keepdims: bool = False, out: Tensor | None = None) -> Array:
    """The largest along an axis, several, or all, or NaN if there is one."""
    return _core.reduce(_MAX, x, axis, bool(keepdims), out)


def min(x: Tensor, axis: Axes = None, *, keepdims: bool = False, out: Tensor | None = None) -> Array:
    """The smallest along an axis, several, or all, or NaN if there is one."""
    return _core.reduce(_MIN, x, axis, bool(keepdims), out)


def argmax(x: Tensor, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None) -> Array:
    """The index of the first NaN along an axis, or else of the first maximum, as int64.

    With no axis, it is an index into the flattened array.
    """
    if axis is None:
        array = as_array("argmax", "x", x)
        x, axis = array.reshape((*[1] * (array.ndim - 1 if keepdims else 0), array.size)), -1
    return _core.argmax(x, axis, bool(keepdims), out)
