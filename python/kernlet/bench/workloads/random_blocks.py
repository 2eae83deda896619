"""Random weights made directly in GGML's formats: speed does not depend on their values."""

from dataclasses import dataclass

import numpy as np

from kernlet import _core
from kernlet._arguments import Array, bfloat16
from kernlet._quant import block_bytes


@dataclass(frozen=True)
class _Scaling:
    # The deviation of a block of random bytes whose scale is 1.
    deviation: float
    # The min, as a multiple of the scale, that centres such a block on zero.
    min_ratio: float | None = None
    scale_offset: int = 0


_SCALINGS = {
    "q8_0": _Scaling(74),
    "q4_0": _Scaling(4.6),
    "q4_1": _Scaling(4.6, -7.5),
    "q5_0": _Scaling(9.2),
    "q5_1": _Scaling(9.2, -15.5),
    "iq4_nl": _Scaling(69),
    "mxfp4": _Scaling(5.85),
    "q2_k": _Scaling(13.9, 1.5, 80),
    "q3_k": _Scaling(43, scale_offset=108),
    "q4_k": _Scaling(258, 7.5),
    "q5_k": _Scaling(527, 15.5),
    "q6_k": _Scaling(1366, scale_offset=208),
    "iq4_xs": _Scaling(1275),
}
BLOCK_FORMATS = tuple(_SCALINGS)


def random_rows(random: np.random.Generator, format: str, rows: int, columns: int, deviation: float) -> Array:
    """uint8 [rows, bytes in a row], for values of about mean 0 and the given deviation."""
    if format in ("f32", "bf16"):
        values = random.standard_normal((rows, columns), np.float32) * np.float32(deviation)
        return values.astype(bfloat16() if format == "bf16" else np.float32).view(np.uint8)
    scaling = _SCALINGS[format]
    stored = random.integers(0, 256, (rows, _core.row_bytes(format, columns)), np.uint8)
    blocks = stored.reshape(-1, block_bytes(format))
    if format == "mxfp4":
        blocks[:, 0] = (
            128 + round(np.log2(deviation / scaling.deviation)) - random.integers(0, 2, len(blocks))
        )
        return stored
    halves = blocks.view(np.float16)
    # Signs vary, as they do in real files, so that an offset of half a step does not add up.
    scales = random.choice([-1.0, 1.0], len(halves)) * deviation / scaling.deviation
    halves[:, scaling.scale_offset // 2] = scales
    if scaling.min_ratio is not None:
        halves[:, scaling.scale_offset // 2 + 1] = scales * scaling.min_ratio
    return stored
