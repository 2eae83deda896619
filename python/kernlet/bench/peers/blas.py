"""What the two peers with a BLAS interface share."""

from collections.abc import Callable
from ctypes import c_void_p

import numpy as np

from kernlet._arguments import Array
from kernlet.bench.peers.product import Product


def address(array: Array) -> c_void_p:
    return c_void_p(array.ctypes.data)


def after_bias(p: Product, call: Callable[[], object]) -> Callable[[], object]:
    """BLAS has no bias: it is copied to the output, which a beta of 1 then adds to."""
    if p.bias is None:
        return call
    bias, out = p.bias, p.out

    def both() -> None:
        np.copyto(out, bias)
        call()

    return both
