"""Copies. They move the bits of any of Kernlet's types, and a result never shares memory with its source."""

from collections.abc import Iterable, Sequence
from typing import Any

from kernlet import _core
from kernlet._arguments import Array, Tensor, as_array
from kernlet._core import Error


def _listed(operation: str, name: str, values: Iterable[Any]) -> list[Any]:
    try:
        return list(values)
    except TypeError:
        raise Error(f"{operation}: {name} is {values!r:.60}; expected a list") from None


def contiguous(x: Tensor, *, out: Tensor | None = None) -> Array:
    """A row-major copy of x, whatever its strides. x broadcasts to `out`, which may have any strides too."""
    return _core.copy(x, out)


def transpose(x: Tensor, axes: Sequence[int] | None = None, *, out: Tensor | None = None) -> Array:
    """A row-major copy of x with its axes in another order, by default reversed."""
    array = as_array("transpose", "x", x)
    try:
        view = array.transpose(axes)
    except (OverflowError, TypeError, ValueError):
        raise Error(
            f"transpose: axes is {axes!r:.60}; expected each axis of shape {list(array.shape)} once"
        ) from None
    return _core.copy(view, out)


def split(
    x: Tensor, sizes: Sequence[int], axis: int = 0, *, out: Sequence[Tensor] | None = None
) -> list[Array]:
    """Copies of the parts of x that have these sizes along an axis."""
    counts, targets = _listed("split", "sizes", sizes), None if out is None else _listed("split", "out", out)
    if targets is not None and len(targets) != len(counts):
        raise Error(f"split: out has {len(targets)} arrays; expected {len(counts)}")
    parts: list[Array] = _core.split(x, counts, axis, targets)
    return parts


def concat(parts: Sequence[Tensor], axis: int = 0, *, out: Tensor | None = None) -> Array:
    """Arrays of one type, joined along an axis."""
    return _core.concat(_listed("concat", "parts", parts), axis, out)
