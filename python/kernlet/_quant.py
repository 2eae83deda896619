"""GGML's formats, for callers who keep their weights as stored. Blocks are uint8, [..., bytes in a row]."""

from functools import partial

import numpy as np

from kernlet import _core
from kernlet._arguments import Array, Tensor, fill, floats, format_name, raw_bytes
from kernlet._core import Error


def block_bytes(format: str) -> int:
    return int(_core.row_bytes(format, _core.block_values(format)))


def quantize(x: Tensor, format: str, *, out: Tensor | None = None) -> Array:
    """Each row of x as "q8_0", "q4_0" or "q8_k" blocks, with the bytes that GGML would give."""
    array = np.atleast_1d(floats("quantize", "x", x))
    shape = (*array.shape[:-1], _core.row_bytes(format_name("quantize", "format", format), array.shape[-1]))

    def kernel(values: Array, blocks: Array) -> None:
        _core.quantize(format, values, blocks.reshape(-1))

    return fill("quantize", kernel, [array], shape, np.uint8, out, flattens=True)


def dequantize(blocks: Tensor, format: str, *, out: Tensor | None = None) -> Array:
    """The float32 values of rows of blocks."""
    stored = raw_bytes("dequantize", "blocks", blocks)
    size = block_bytes(format_name("dequantize", "format", format))
    count, rest = divmod(stored.shape[-1], size)
    if rest:
        raise Error(f"dequantize: rows of {stored.shape[-1]} bytes; expected whole {format} blocks of {size}")
    shape = (*stored.shape[:-1], count * _core.block_values(format))
    return fill("dequantize", partial(_core.dequantize, format), [stored.reshape(-1)], shape, np.float32, out)


def vec_dot(weights: Tensor, format: str, activations: Tensor, *, out: Tensor | None = None) -> Array:
    """The product of each row of `weights` with one row of activations, as float32.

    The activations are "q8_k" blocks for the K formats and "iq4_xs", and "q8_0" blocks for the others.
    """
    stored = raw_bytes("vec_dot", "weights", weights)
    inputs = [stored.reshape(-1), raw_bytes("vec_dot", "activations", activations).reshape(-1)]

    def kernel(rows: Array, row: Array, products: Array) -> None:
        if products.dtype != np.float32:
            raise Error("vec_dot: out has a half type; expected float32")
        _core.vec_dot(format_name("vec_dot", "format", format), rows, row, products.reshape(-1))

    return fill("vec_dot", kernel, inputs, stored.shape[:-1], np.float32, out, flattens=True)
