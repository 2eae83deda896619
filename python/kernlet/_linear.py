"""Packed weights, and the kernels that read them."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from kernlet import _core
from kernlet._arguments import (
    Array,
    Tensor,
    choice,
    fill,
    float_name,
    floats,
    format_name,
    native,
    raw_bytes,
    target_format,
    token_ids,
    whole,
)
from kernlet._core import Error
from kernlet._quant import block_bytes


class Weights:
    """A matrix [out, in], packed once for `linear` and `embedding`.

    `format` is "f32", "f16", "bf16", "q8_0" (or "int8") or "q4_0", and by default the array's own type.
    """

    def __init__(self, array: Tensor, format: str | None = None) -> None:
        matrix = floats("Weights", "the array", array)
        self._packed = _core.Weights.from_array(
            native(matrix),
            float_name(matrix.dtype) if format is None else target_format("Weights", "format", format),
        )

    @classmethod
    def from_blocks(cls, data: Tensor, format: str, shape: Sequence[int]) -> Self:
        """From GGML's bytes for a matrix of `shape` [out, in], in any format, such as "q4_k"."""
        if len(shape) != 2:
            raise Error(f"Weights: shape {list(shape)}; expected [out, in]")
        format = format_name("Weights", "format", format)
        weights = cls.__new__(cls)
        rows, columns = (whole("Weights", "a size", size) for size in shape)
        blocks = raw_bytes("Weights", "data", data)
        # GGUF lists a shape backwards, and the byte count alone would not show that mistake.
        if blocks.ndim == 2 and len(blocks) != rows and blocks.shape[1] != block_bytes(format):
            raise Error(f"Weights: data has {len(blocks)} rows, but shape [out, in] is {[rows, columns]}")
        weights._packed = _core.Weights.from_blocks(blocks.reshape(-1), format, rows, columns)
        return weights

    @property
    def format(self) -> str:
        """How it is kept, such as "q4_0"."""
        return str(self._packed.format)

    @property
    def shape(self) -> tuple[int, int]:
        """[out, in]."""
        return self._packed.rows, self._packed.columns

    def __repr__(self) -> str:
        return f"Weights(shape={self.shape}, format={self.format!r})"


def _require_weights(operation: str, value: object) -> None:
    if not isinstance(value, Weights):
        raise Error(f"{operation}: got a {type(value).__name__}; expected kernlet.Weights(array)")


def linear(
    x: Tensor, w: Weights, bias: Tensor | None = None, precision: str = "exact", *, out: Tensor | None = None
) -> Array:
    """x @ w.T + bias, for x [..., in]. The result has the type of x, or of `out`."""
    _require_weights("linear", w)
    array = floats("linear", "x", x)
    rows, columns = w.shape
    if array.shape[-1:] != (columns,):
        raise Error(f"linear: x has shape {list(array.shape)}; expected [..., {columns}]")
    product = partial(_core.linear, w._packed, choice("linear", "precision", precision, _core.Precision))

    def kernel(tokens: Array, shift: Array | None, result: Array) -> None:
        product(tokens.reshape(-1, columns), shift, result.reshape(-1, rows))

    inputs = [array, None if bias is None else floats("linear", "bias", bias)]
    return fill("linear", kernel, inputs, (*array.shape[:-1], rows), array.dtype, out, flattens=True)


def embedding(ids: Tensor, table: Weights, *, out: Tensor | None = None) -> Array:
    """The rows of `table` that `ids` name, as float32 [..., in]."""
    _require_weights("embedding", table)
    rows, columns = table.shape
    wanted = token_ids("embedding", ids, rows)

    def kernel(result: Array) -> None:
        _core.embedding(table._packed, wanted.reshape(-1), result.reshape(-1, columns))

    return fill("embedding", kernel, [], (*wanted.shape, columns), np.float32, out, flattens=True)
