"""Mamba's selective scan."""

import numpy as np

from kernlet import _core
from kernlet._arguments import Array, Tensor, as_array, floats


def first_state(a: Tensor, state: Tensor | None) -> Array:
    """A new array, for the kernel to update."""
    if state is None:
        return np.zeros(as_array("selective_scan", "a", a).shape, np.float32)
    return floats("selective_scan", "state", state).astype(np.float32, order="C")


def selective_scan(
    u: Tensor,
    delta: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    d: Tensor | None = None,
    state: Tensor | None = None,
    *,
    out: Tensor | None = None,
) -> tuple[Array, Array]:
    """For each token, state = exp(delta * a) * state + delta * u * b, and y = c @ state + d * u.

    `u` and `delta` are [tokens, channels], `a` and `state` [n, channels], `b` and `c` [tokens, n], and `d`
    [channels]. Gives y and a new float32 state, to pass with the next tokens.
    """
    carried = first_state(a, state)
    return _core.selective_scan(u, delta, a, b, c, d, carried, out), carried
