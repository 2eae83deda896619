"""The CUDA kernels, one call at a time, on arrays in the host's memory.

Each is as the CPU's function of the same name, with fewer options. A call copies in and out, so these are for
checking and not for speed. For that, give a model `device="cuda"`.
"""

from typing import Any

from kernlet import _attention, _core, _elementwise, _scan
from kernlet._arguments import Array, Tensor, choice

__all__ = [
    "attention",
    "cached_attention",
    "causal_conv1d",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "device_info",
    "film",
    "gated_activation",
    "gelu",
    "group_norm",
    "layer_norm",
    "linear",
    "max_pool2d",
    "mish",
    "rms_norm",
    "rope",
    "round_to_bf16",
    "selective_scan",
    "silu",
    "softmax",
    "softplus",
]


def _array(result: Any) -> Array:
    """The compiled module is untyped."""
    array: Array = result
    return array


def device_info() -> dict[str, Any]:
    """The current device. It raises `Error`, with the reason, if there is none to use."""
    name, capability, multiprocessors, memory, *versions = _core.cuda.device_info()
    driver, runtime = (f"{version // 1000}.{version % 1000 // 10}" for version in versions)
    return {
        "name": name,
        "compute_capability": f"{capability // 10}.{capability % 10}",
        "multiprocessors": multiprocessors,
        "memory_bytes": memory,
        "driver_version": driver,
        "runtime_version": runtime,
    }


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, out: Tensor | None = None) -> Array:
    """x @ weight.T + bias, for an array `weight`."""
    return _array(_core.cuda.linear(x, weight, bias, out))


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int = 1,
    padding: int = 0,
    *,
    out: Tensor | None = None,
) -> Array:
    """As `kernlet.conv1d`, with one stride and one padding."""
    return _array(_core.cuda.conv1d(x, weight, bias, stride, padding, out))


def conv_transpose1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int = 1,
    padding: int = 0,
    *,
    out: Tensor | None = None,
) -> Array:
    """As `kernlet.conv_transpose1d`, with one stride and one padding."""
    return _array(_core.cuda.conv_transpose1d(x, weight, bias, stride, padding, out))


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int = 1,
    padding: int = 0,
    *,
    out: Tensor | None = None,
) -> Array:
    """As `kernlet.conv2d`, with one stride and one padding."""
    return _array(_core.cuda.conv2d(x, weight, bias, stride, padding, out))


def max_pool2d(
    x: Tensor, kernel_size: int, stride: int | None = None, padding: int = 0, *, out: Tensor | None = None
) -> Array:
    """As `kernlet.max_pool2d`, with one stride and one padding."""
    return _array(_core.cuda.max_pool2d(x, kernel_size, stride, padding, out))


def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    state: Tensor | None = None,
    silu: bool = False,
    out: Tensor | None = None,
) -> Array:
    """As `kernlet.causal_conv1d`."""
    return _array(_core.cuda.causal_conv1d(x, weight, bias, state, bool(silu), out))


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
    """As `kernlet.selective_scan`."""
    carried = _scan.first_state(a, state)
    return _core.cuda.selective_scan(u, delta, a, b, c, d, carried, out), carried


def rms_norm(x: Tensor, weight: Tensor | None, eps: float = 1e-5, *, out: Tensor | None = None) -> Array:
    """As `kernlet.rms_norm`, over the last axis."""
    return _array(_core.cuda.rms_norm(x, weight, eps, out))


def layer_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    out: Tensor | None = None,
) -> Array:
    """As `kernlet.layer_norm`, over the last axis."""
    return _array(_core.cuda.layer_norm(x, weight, bias, eps, out))


def group_norm(
    x: Tensor,
    groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    out: Tensor | None = None,
) -> Array:
    """As `kernlet.group_norm`."""
    return _array(_core.cuda.group_norm(x, groups, weight, bias, eps, out))


def softmax(x: Tensor, axis: int = -1, *, out: Tensor | None = None) -> Array:
    """As `kernlet.softmax`."""
    return _array(_core.cuda.softmax(x, axis, out))


def silu(x: Tensor, *, out: Tensor | None = None) -> Array:
    """As `kernlet.silu`."""
    return _array(_core.cuda.silu(x, out))


def mish(x: Tensor, *, out: Tensor | None = None) -> Array:
    """As `kernlet.mish`."""
    return _array(_core.cuda.mish(x, out))


def softplus(x: Tensor, *, out: Tensor | None = None) -> Array:
    """As `kernlet.softplus`."""
    return _array(_core.cuda.softplus(x, out))


def gelu(x: Tensor, approximate: str = "none", *, out: Tensor | None = None) -> Array:
    """As `kernlet.gelu`."""
    return _array(getattr(_core.cuda, _elementwise.gelu_name(approximate))(x, out))


def round_to_bf16(x: Tensor, *, out: Tensor | None = None) -> Array:
    """The nearest values that bfloat16 has, in the type of x."""
    return _array(_core.cuda.round_to_bf16(x, out))


def gated_activation(
    gate: Tensor, up: Tensor, activation: str = "silu", *, out: Tensor | None = None
) -> Array:
    """As `kernlet.gated_activation`, without broadcasting."""
    return _array(
        _core.cuda.gated_activation(
            choice("gated_activation", "activation", activation, _core.Activation), gate, up, out
        )
    )


def film(x: Tensor, scale: Tensor, shift: Tensor, *, out: Tensor | None = None) -> Array:
    """As `kernlet.film`."""
    return _array(_core.cuda.film(x, scale, shift, out))


def rope(
    x: Tensor, frequencies: Tensor, position: int = 0, *, pairing: str = "halves", out: Tensor | None = None
) -> Array:
    """As `kernlet.rope`."""
    return _attention.rotate(_core.cuda.rope, x, frequencies, position, pairing, out)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    causal_offset: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    window: int | None = None,
    *,
    lengths: Tensor | None = None,
    out: Tensor | None = None,
) -> Array:
    """As `kernlet.attention`."""
    return _array(
        _core.cuda.attention(q, k, v, mask, bool(causal), causal_offset, scale, softcap, window, lengths, out)
    )


def cached_attention(
    q: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    scale: float | None = None,
    window: int | None = None,
    out: Tensor | None = None,
) -> Array:
    """`keys` and `values` are all that the cache holds, [length, heads, dim], ending with q's own."""
    return _array(_core.cuda.cached_attention(q, keys, values, scale, window, out))
