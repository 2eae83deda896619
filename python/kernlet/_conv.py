"""Convolution and pooling, in PyTorch's layouts and on float32, float16 or bfloat16."""

from typing import TypeAlias

from kernlet import _core
from kernlet._arguments import Array, Tensor, float_name, floats, whole
from kernlet._core import Error

# One number for all the axes, or one for each.
PerAxis: TypeAlias = int | tuple[int, ...]
# The same, or for each axis a pair of what goes before it and after.
Padding: TypeAlias = int | tuple[int | tuple[int, int], ...]

WEIGHT_TYPES = {"f32": _core.DType.f32, "bf16": _core.DType.bf16, "int8": _core.DType.i8}


class ConvWeights(_core.ConvWeights):
    """A convolution's weights, packed once in "f32", "bf16", or "int8" with a scale for each output channel.

    `weight` is [out, in / groups, kernel...], or [in, out / groups, kernel] if it is for `conv_transpose1d`,
    which `transposed` says. By default bfloat16 stays so, and the other types become "f32".
    """

    def __init__(
        self, weight: Tensor, format: str | None = None, *, groups: int = 1, transposed: bool = False
    ) -> None:
        array = floats("ConvWeights", "weight", weight)
        if format is None:
            format = "bf16" if float_name(array.dtype) == "bf16" else "f32"
        if format not in list(WEIGHT_TYPES):
            raise Error(f"ConvWeights: format is {format!r:.60}; expected one of {', '.join(WEIGHT_TYPES)}")
        self._groups, self._transposed = whole("ConvWeights", "groups", groups), bool(transposed)
        self._shape, self._format = array.shape, format
        super().__init__(array, self._groups, self._transposed, WEIGHT_TYPES[format])

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array that it was packed from."""
        return self._shape

    @property
    def format(self) -> str:
        """How it is kept: "f32", "bf16" or "int8"."""
        return self._format

    def __repr__(self) -> str:
        packing = f"groups={self._groups}, transposed={self._transposed}"
        return f"ConvWeights(shape={self.shape}, format={self.format!r}, {packing})"


def _packed(
    operation: str, weight: Tensor | ConvWeights, groups: int | None, transposed: bool = False
) -> ConvWeights:
    if not isinstance(weight, ConvWeights):
        return ConvWeights(weight, groups=1 if groups is None else groups, transposed=transposed)
    if weight._transposed != transposed or groups not in (None, weight._groups):
        wanted = f"transposed={transposed}, groups={groups or weight._groups}"
        raise Error(f"{operation}: weight is {weight!r}; expected {wanted}")
    return weight


def conv1d(
    x: Tensor,
    weight: Tensor | ConvWeights,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int | None = None,
    *,
    out: Tensor | None = None,
) -> Array:
    """For x [batch, in, length] and weight [out, in / groups, kernel]. An array is packed on each call."""
    return _core.conv(1, x, _packed("conv1d", weight, groups), bias, stride, padding, dilation, 0, out)


def conv2d(
    x: Tensor,
    weight: Tensor | ConvWeights,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int | None = None,
    *,
    out: Tensor | None = None,
) -> Array:
    """As `conv1d`, for x [batch, in, height, width]."""
    return _core.conv(2, x, _packed("conv2d", weight, groups), bias, stride, padding, dilation, 0, out)


def conv_transpose1d(
    x: Tensor,
    weight: Tensor | ConvWeights,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int | None = None,
    dilation: PerAxis = 1,
    *,
    out: Tensor | None = None,
) -> Array:
    """The transpose of `conv1d`, for weight [in, out / groups, kernel]."""
    packed = _packed("conv_transpose1d", weight, groups, True)
    return _core.conv(1, x, packed, bias, stride, padding, dilation, output_padding, out)


def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    state: Tensor | None = None,
    silu: bool = False,
    out: Tensor | None = None,
) -> Array:
    """A depthwise convolution over each token and those before it, then SiLU if asked.

    x is [tokens, channels] or [batch, tokens, channels], and `weight` is [channels, width]. `state` holds the
    width - 1 tokens before x, and is updated in place; without it they are zeros. One token is a single step.
    """
    return _core.causal_conv1d(x, weight, bias, state, bool(silu), out)


def max_pool1d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    *,
    out: Tensor | None = None,
) -> Array:
    """The largest in each window of x [batch, channels, length]. The stride defaults to its size."""
    return _core.pool(False, 1, x, kernel_size, stride, padding, dilation, bool(ceil_mode), True, out)


def avg_pool1d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    out: Tensor | None = None,
) -> Array:
    """The mean of each window, as in `max_pool1d`."""
    return _core.pool(
        True, 1, x, kernel_size, stride, padding, 1, bool(ceil_mode), bool(count_include_pad), out
    )


def max_pool2d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    *,
    out: Tensor | None = None,
) -> Array:
    """The largest in each window of x [batch, channels, height, width]. The stride defaults to its size."""
    return _core.pool(False, 2, x, kernel_size, stride, padding, dilation, bool(ceil_mode), True, out)


def avg_pool2d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    out: Tensor | None = None,
) -> Array:
    """The mean of each window, as in `max_pool2d`."""
    return _core.pool(
        True, 2, x, kernel_size, stride, padding, 1, bool(ceil_mode), bool(count_include_pad), out
    )
