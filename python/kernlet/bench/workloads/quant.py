"""`linear` in every block format, over more weights than any cache holds."""

from typing import Any

import numpy as np

import kernlet
from kernlet import _core
from kernlet.bench import peers
from kernlet.bench.case import KERNLET, Case, Prepared, checksum
from kernlet.bench.peers.ggml import GgmlProducts
from kernlet.bench.workloads.random_blocks import random_rows

_ROTATED_BYTES = 256 << 20


def _copies(given: dict[str, Any]) -> tuple[int, int]:
    """How many matrices a call goes through, and their bytes together."""
    matrix_bytes = given["size"] * _core.row_bytes(given["dtype"], given["size"])
    count = -(-_ROTATED_BYTES // matrix_bytes)
    return count, count * matrix_bytes


def define(given: dict[str, Any]) -> dict[str, Any]:
    copies, total_bytes = _copies(given)
    work = {"int8_ops": 2.0 * given["tokens"] * given["size"] ** 2 * copies, "bytes": float(total_bytes)}
    return {"work": work, "tolerance": 2e-2}


def prepare(case: Case, contestant: str) -> Prepared:
    format, tokens, size = (case.parameters[key] for key in ("dtype", "tokens", "size"))
    copies, _ = _copies(case.parameters)
    random = np.random.default_rng(0)
    blocks = random_rows(random, format, size, size, 0.02)
    x = random.standard_normal((tokens, size), np.float32)
    if contestant != KERNLET:
        products = GgmlProducts(
            blocks, format, x, copies, case.threads, "repack" in peers.options(contestant)
        )
        return Prepared(products.run, products.output, checksum(blocks, x))

    weights = [kernlet.Weights.from_blocks(blocks, format, (size, size)) for _ in range(copies)]
    outputs = np.empty((copies, tokens, size), np.float32)

    def call() -> None:
        for matrix, out in zip(weights, outputs, strict=True):
            kernlet.linear(x, matrix, out=out)

    return Prepared(call, lambda: kernlet.linear(x, weights[0]), checksum(blocks, x))
