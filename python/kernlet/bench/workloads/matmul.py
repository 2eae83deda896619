"""`gemm`, `matmul` and `matmul_integer`. Every contestant writes to an output that is already there."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array, bfloat16
from kernlet.bench import peers
from kernlet.bench.case import KERNLET, Case, Prepared, checksum
from kernlet.bench.peers.product import Product, aligned_empty
from kernlet.bench.workloads.operators import sizes

# For each: the size of an element, the unit of its work, and how far two right results may differ.
_TYPES = {
    "f32": (4, "f32_flops", 1e-5),
    "f64": (8, "f64_flops", 1e-13),
    "f16": (2, "f32_flops", 1e-3),
    "bf16": (2, "f32_flops", 8e-3),
    "u8s8": (1, "int8_ops", 0.0),
}

# Inputs repeat after this many values, a prime, since drawing a gigabyte would take longer than the case.
_PERIOD = 1_000_003


def define(given: dict[str, Any]) -> dict[str, Any]:
    (m, n, k), batch = sizes(given["shape"]), given.get("batch", 1)
    size, unit, tolerance = _TYPES[given["dtype"]]
    moved = size * (m * k + k * n) + (4 if size == 1 else size) * m * n
    return {"work": {unit: 2.0 * batch * m * n * k, "bytes": float(batch * moved)}, "tolerance": tolerance}


def _draw(random: np.random.Generator, shape: tuple[int, ...], dtype: Any, transposed: bool = False) -> Array:
    count = min(math.prod(shape), _PERIOD)
    is_byte = np.dtype(dtype).itemsize == 1
    period = (random.integers(0, 256, count) if is_byte else random.standard_normal(count)).astype(dtype)
    array = aligned_empty(shape[::-1] if transposed else shape, dtype)
    flat = array.reshape(-1)
    for first in range(0, len(flat), count):
        flat[first : first + count] = period[: len(flat) - first]
    return array.T if transposed else array


def draw_product(given: dict[str, Any]) -> Product:
    m, n, k = sizes(given["shape"])
    batch = (given["batch"],) if "batch" in given else ()
    if given["dtype"] == "u8s8":
        types: tuple[Any, ...] = (np.uint8, np.int8, np.int32)
    else:
        types = (bfloat16() if given["dtype"] == "bf16" else np.dtype(f"float{given['dtype'][1:]}"),) * 3
    random, transposed = np.random.default_rng(0), given.get("transpose", "")
    bias = {"scalar": (1, 1), "row": (1, n), "column": (m, 1), "matrix": (m, n)}.get(given.get("bias", ""))
    return Product(
        a=_draw(random, (*batch, m, k), types[0], transposed in ("a", "ab")),
        b=_draw(random, (*batch, k, n), types[1], transposed in ("b", "ab")),
        bias=None if bias is None else _draw(random, bias, types[2]),
        out=aligned_empty((*batch, m, n), types[2]),
        constant_b=given.get("b") == "constant",
        a_zero_point=given.get("zero_point", 0),
    )


def _own_call(p: Product) -> Callable[[], object]:
    a, b, bias, zero_point, out = (
        p.a,
        kernlet.PackedMatrix(p.b) if p.constant_b else p.b,
        p.bias,
        p.a_zero_point,
        p.out,
    )
    if p.is_integer:
        return lambda: kernlet.matmul_integer(a, b, zero_point, out=out)
    if bias is None:
        return lambda: kernlet.matmul(a, b, out=out)
    return lambda: kernlet.gemm(a, b, bias, out=out)


def allowing_for_saturation(p: Product, prepared: Prepared) -> Prepared:
    """Byte products are compared on seven bits, and each contestant is held to NumPy on all eight."""

    def output_on_seven_bits() -> Array:
        full_range = p.a.copy()
        p.a[...] >>= 1
        result = prepared.output()
        p.a[...] = full_range
        return result

    def is_exact() -> bool:
        exact = (p.a.astype(np.float64) - p.a_zero_point) @ p.b.astype(np.float64)
        return np.array_equal(prepared.output().reshape(exact.shape), exact)

    return replace(prepared, output=output_on_seven_bits, is_exact=is_exact) if p.is_integer else prepared


def prepare(case: Case, contestant: str) -> Prepared:
    p = draw_product(case.parameters)
    if contestant == KERNLET:
        call = _own_call(p)
    else:
        call = peers.module(contestant).product_call(p, peers.options(contestant), case.threads)

    def output() -> Array:
        p.out[...] = 0
        call()
        return p.out.astype(np.float64)

    inputs = checksum(p.a, p.b, *([] if p.bias is None else [p.bias]))
    return allowing_for_saturation(p, Prepared(call, output, inputs))
