"""Elementwise functions, norms and softmax. A result has the type of the first argument, or of `out`."""

from collections.abc import Callable
from functools import partial

from kernlet import _core
from kernlet._arguments import Array, Tensor, choice, fill, floats, real, whole
from kernlet._core import Error


def _like_x(
    operation: str, kernel: Callable[..., None], out: Tensor | None, x: Tensor, *others: Array | None
) -> Array:
    array = floats(operation, "x", x)
    return fill(operation, kernel, (array, *others), array.shape, array.dtype, out)


def exp(x: Tensor, *, out: Tensor | None = None) -> Array:
    """e to the power of x."""
    return _like_x("exp", _core.exp, out, x)


def log(x: Tensor, *, out: Tensor | None = None) -> Array:
    """The natural logarithm."""
    return _like_x("log", _core.log, out, x)


def sigmoid(x: Tensor, *, out: Tensor | None = None) -> Array:
    """1 / (1 + exp(-x))."""
    return _like_x("sigmoid", _core.sigmoid, out, x)


def silu(x: Tensor, *, out: Tensor | None = None) -> Array:
    """x * sigmoid(x)."""
    return _like_x("silu", _core.silu, out, x)


def gelu(x: Tensor, approximate: str = "none", *, out: Tensor | None = None) -> Array:
    """x times the normal distribution function of x, or with approximate="tanh" GPT-2's form of it."""
    if approximate not in ("none", "tanh"):
        raise Error(f"gelu: approximate is {approximate!r}; expected 'none' or 'tanh'")
    return _like_x("gelu", _core.gelu if approximate == "none" else _core.gelu_tanh, out, x)


def gated_activation(
    gate: Tensor, up: Tensor, activation: str = "silu", *, out: Tensor | None = None
) -> Array:
    """activation(gate) * up, where the activation is "silu", "gelu" or "gelu_tanh"."""
    kernel = partial(
        _core.gated_activation, choice("gated_activation", "activation", activation, _core.Activation)
    )
    return _like_x("gated_activation", kernel, out, gate, floats("gated_activation", "up", up))


def softmax(x: Tensor, axis: int = -1, *, out: Tensor | None = None) -> Array:
    """exp(x) / sum(exp(x)) along an axis."""
    return _like_x("softmax", partial(_core.softmax, whole("softmax", "axis", axis, bits=32)), out, x)


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-5, *, out: Tensor | None = None) -> Array:
    """x / sqrt(mean(x**2) + eps) * weight, over the last axis."""
    return _like_x(
        "rms_norm",
        partial(_core.rms_norm, real("rms_norm", "eps", eps)),
        out,
        x,
        floats("rms_norm", "weight", weight),
    )


def layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, eps: float = 1e-5, *, out: Tensor | None = None
) -> Array:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axis."""
    shift = None if bias is None else floats("layer_norm", "bias", bias)
    return _like_x(
        "layer_norm",
        partial(_core.layer_norm, real("layer_norm", "eps", eps)),
        out,
        x,
        floats("layer_norm", "weight", weight),
        shift,
    )
