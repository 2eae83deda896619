"""Norms. A result has the type of x, or of `out`, and nothing is rounded to a half type before it."""

from kernlet import _core
from kernlet._arguments import Array, Tensor
from kernlet._core import Error


def _is_f64(operation: str, statistics: str) -> bool:
    if statistics not in ("f32", "f64"):
        raise Error(f"{operation}: statistics is {statistics!r:.60}; expected 'f32' or 'f64'")
    return statistics == "f64"


def rms_norm(
    x: Tensor,
    weight: Tensor | None,
    eps: float = 1e-5,
    *,
    axis: int = -1,
    statistics: str = "f32",
    residual: Tensor | None = None,
    sum_out: Tensor | None = None,
    inverse_out: Tensor | None = None,
    out: Tensor | None = None,
) -> Array:
    """x / sqrt(mean(x**2) + eps) * weight, over `axis` and all after it. `weight` broadcasts to x.

    A `residual` is added to x first, and `sum_out` takes that sum. `inverse_out` takes each row's
    1 / sqrt(mean(x**2) + eps), and has the shape of x with 1 for each normalized axis.
    """
    in_f64 = statistics != "f32" and _is_f64("rms_norm", statistics)
    return _core.norm(False, x, weight, None, eps, axis, in_f64, residual, sum_out, None, inverse_out, out)


def layer_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    axis: int = -1,
    statistics: str = "f32",
    residual: Tensor | None = None,
    sum_out: Tensor | None = None,
    mean_out: Tensor | None = None,
    inverse_out: Tensor | None = None,
    out: Tensor | None = None,
) -> Array:
    """(x - mean) / sqrt(variance + eps) * weight + bias. The rest is as in `rms_norm`."""
    in_f64 = statistics != "f32" and _is_f64("layer_norm", statistics)
    return _core.norm(True, x, weight, bias, eps, axis, in_f64, residual, sum_out, mean_out, inverse_out, out)


def group_norm(
    x: Tensor,
    groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    out: Tensor | None = None,
) -> Array:
    """`layer_norm` over each group of channels of x [batch, channels, ...], with parameters [channels]."""
    return _core.group_norm(x, groups, weight, bias, eps, out)


def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    out: Tensor | None = None,
) -> Array:
    """A norm with given statistics, for x [batch, channels, ...] and the other arrays [channels]."""
    return _core.batch_norm(x, mean, variance, weight, bias, eps, out)
