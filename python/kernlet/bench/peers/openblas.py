"""OpenBLAS, as NumPy's makers build it."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from kernlet.bench.case import CannotRun
from kernlet.bench.peers.blas import address, after_bias
from kernlet.bench.peers.product import Product, is_transposed, leading_dimension

_ROW_MAJOR, _AS_IS, _TRANSPOSED = 101, 111, 112
_CORE_TYPES = {
    "portable": "Nehalem",
    "avx2-base": "Haswell",
    "avx2-vnni": "Haswell",
    "avx512-base": "SkylakeX",
    "avx512-vnni": "SkylakeX",
}


@cache
def _library() -> Any:
    try:
        import scipy_openblas32 as package
    except ImportError:
        raise CannotRun("not installed: pip install scipy-openblas32") from None
    return ctypes.CDLL(str(Path(package.get_lib_dir(), package.get_library(fullname=True))))


def describe() -> dict[str, str]:
    configuration = _library().scipy_openblas_get_config
    configuration.restype = ctypes.c_char_p
    return {"version": configuration().decode()}


def environment(threads: int, hold: str | None) -> dict[str, str]:
    # Its threads are set by a call, which leaves those of NumPy's own copy unstarted.
    return {"OPENBLAS_CORETYPE": _CORE_TYPES[hold]} if hold in _CORE_TYPES else {}


def hold(target: str) -> bool:
    return True


def product_call(p: Product, options: list[str], threads: int) -> Callable[[], object]:
    if p.a.dtype.name not in ("float32", "float64"):
        raise CannotRun(f"this build has no {p.a.dtype} product")
    letter, real = ("s", ctypes.c_float) if p.a.itemsize == 4 else ("d", ctypes.c_double)
    _library().scipy_openblas_set_num_threads(threads)
    m, n, k = p.sizes
    one, beta = real(1), real(p.bias is not None)
    a, b = ((address(operand), leading_dimension(operand)) for operand in (p.a, p.b))
    flags = [_TRANSPOSED if is_transposed(operand) else _AS_IS for operand in (p.a, p.b)]
    out = address(p.out)
    arguments: tuple[Any, ...]
    if p.a.ndim == 3:
        name = "gemm_batch_strided"
        arguments = (*flags, m, n, k, one, *a, m * k, *b, k * n, beta, out, n, m * n, len(p.a))
    elif n == 1 and not is_transposed(p.a):
        name, arguments = "gemv", (_AS_IS, m, k, one, *a, b[0], 1, beta, out, 1)
    elif m == 1 and not is_transposed(p.b):
        name, arguments = "gemv", (_TRANSPOSED, k, n, one, *b, a[0], 1, beta, out, 1)
    else:
        name, arguments = "gemm", (*flags, m, n, k, one, *a, *b, beta, out, n)
    return after_bias(p, partial(getattr(_library(), f"scipy_cblas_{letter}{name}"), _ROW_MAJOR, *arguments))
