"""`linear` in every block format, over more weights than any cache holds."""

from collections.abc import Iterator

import numpy as np

import kernlet
from kernlet import _core
from kernlet.bench.case import KERNLET, Case, Prepared
from kernlet.bench.llama_cpp_peer import GgmlProducts
from kernlet.bench.random_blocks import BLOCK_FORMATS, random_rows

_SIZE = 4096
_ROTATED_BYTES = 256 << 20


def cases(threads: list[int], model: str | None) -> Iterator[Case]:
    for format in BLOCK_FORMATS:
        matrix_bytes = _SIZE * _core.row_bytes(format, _SIZE)
        copies = -(-_ROTATED_BYTES // matrix_bytes)
        for tokens in (1, 4, 32, 512):
            parameters = {
                "file_type": format,
                "tokens": tokens,
                "rows": _SIZE,
                "columns": _SIZE,
                "copies": copies,
            }
            work = {"int8_ops": 2.0 * tokens * _SIZE * _SIZE * copies, "bytes": float(matrix_bytes * copies)}
            name = f"quant/{format}/{tokens}x{_SIZE}x{_SIZE}"
            for count in threads:
                yield Case(
                    f"{name}/t{count}",
                    "quant",
                    count,
                    parameters,
                    ("ggml+repack", "ggml"),
                    "seconds",
                    work,
                    2e-2,
                    name,
                )


def stage(case: Case) -> None:
    """Workers make these inputs themselves, from one seed."""


def prepare(case: Case, contestant: str) -> Prepared:
    format, tokens, copies = (case.parameters[key] for key in ("file_type", "tokens", "copies"))
    random = np.random.default_rng(0)
    blocks = random_rows(random, format, _SIZE, _SIZE, 0.02)
    x = random.standard_normal((tokens, _SIZE), np.float32)
    if contestant != KERNLET:
        products = GgmlProducts(blocks, format, x, copies, case.threads, contestant.endswith("+repack"))
        return Prepared(products.run, products.output)

    weights = [kernlet.Weights.from_blocks(blocks, format, (_SIZE, _SIZE)) for _ in range(copies)]
    outputs = np.empty((copies, tokens, _SIZE), np.float32)

    def call() -> None:
        for matrix, out in zip(weights, outputs, strict=True):
            kernlet.linear(x, matrix, out=out)

    return Prepared(call, lambda: kernlet.linear(x, weights[0]))
