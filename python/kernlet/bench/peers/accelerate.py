"""Apple's Accelerate, through the NumPy that is built on it. It may use the chip's matrix units."""

import platform
from collections.abc import Callable
from functools import partial

import numpy as np

from kernlet.bench.case import CannotRun
from kernlet.bench.peers.product import Product


def describe() -> dict[str, str]:
    blas = np.show_config(mode="dicts")["Build Dependencies"]["blas"]["name"]
    if blas != "accelerate":
        raise CannotRun(f"this NumPy is built on {blas}: on macOS 14 or later, pip install -U numpy")
    return {"version": f"macOS {platform.mac_ver()[0]}, through NumPy {np.__version__}"}


def environment(threads: int, hold: str | None) -> dict[str, str]:
    return {"VECLIB_MAXIMUM_THREADS": str(threads)}


def hold(target: str) -> bool:
    return False


def product_call(p: Product, options: list[str], threads: int) -> Callable[[], object]:
    if p.a.dtype.name not in ("float32", "float64"):
        raise CannotRun(f"NumPy does not give it a {p.a.dtype} product")
    multiply = partial(np.matmul, p.a, p.b, p.out)
    if p.bias is None:
        return multiply
    bias = p.bias
    return lambda: np.add(multiply(), bias, p.out)
