"""Elementwise functions. Operands broadcast as in NumPy, and a Python number takes the type of the arrays.

A result has the type that holds all the operands', or that of `out`.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from kernlet import _core
from kernlet._arguments import TYPE_NAMES, Array, Tensor, choice, introduce, whole
from kernlet._core import Error

_apply = _core.apply
# Each function's number, and how many operands it takes.
_FUNCTIONS: dict[str, tuple[int, int]] = _core.functions
_SHORT_NAMES = {"f32": "float32", "f64": "float64", "f16": "float16", "bf16": "bfloat16"}


class Unary(Protocol):
    def __call__(self, x: Tensor, *, out: Tensor | None = None) -> Array: ...


class Binary(Protocol):
    def __call__(self, a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Array: ...


def _unary(name: str, description: str) -> Unary:
    number = _FUNCTIONS[name][0]

    def function(x: Tensor, *, out: Tensor | None = None) -> Array:
        return _apply(number, x, None, None, out)

    function.__name__, function.__qualname__, function.__doc__ = name, name, description
    return function


def _binary(name: str, description: str) -> Binary:
    number = _FUNCTIONS[name][0]

    def function(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Array:
        return _apply(number, a, b, None, out)

    function.__name__, function.__qualname__, function.__doc__ = name, name, description
    return function


exp = _unary("exp", "e to the power of x.")
log = _unary("log", "The natural logarithm.")
tanh = _unary("tanh", "The hyperbolic tangent.")
erf = _unary("erf", "The error function.")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)).")
silu = _unary("silu", "x * sigmoid(x).")
softplus = _unary("softplus", "log(1 + exp(x)).")
mish = _unary("mish", "x * tanh(softplus(x)).")
relu = _unary("relu", "x where that is positive, else 0.")
abs = _unary("abs", "The magnitude, of floats or integers.")
neg = _unary("neg", "-x, of floats or integers.")
sqrt = _unary("sqrt", "The square root.")
reciprocal = _unary("reciprocal", "1 / x.")
sin = _unary("sin", "The sine.")
cos = _unary("cos", "The cosine.")
floor = _unary("floor", "Rounds down.")
ceil = _unary("ceil", "Rounds up.")
round = _unary("round", "Rounds to the nearest whole number, ties to even.")

add = _binary("add", "a + b.")
subtract = _binary("subtract", "a - b.")
multiply = _binary("multiply", "a * b.")
divide = _binary(
    "divide", "a / b. An integer quotient is rounded towards zero, and a divisor of 0 is an error."
)
power = _binary("power", "a ** b. A negative power of an integer is rounded towards zero.")
minimum = _binary("minimum", "The smaller, or NaN if either is.")
maximum = _binary("maximum", "The larger, or NaN if either is.")
equal = _binary("equal", "a == b.")
not_equal = _binary("not_equal", "a != b.")
less = _binary("less", "a < b.")
less_equal = _binary("less_equal", "a <= b.")
greater = _binary("greater", "a > b.")
greater_equal = _binary("greater_equal", "a >= b.")


def gelu_name(approximate: str) -> str:
    if not isinstance(approximate, str) or approximate not in ("none", "tanh"):
        raise Error(f"gelu: approximate is {approximate!r}; expected 'none' or 'tanh'")
    return "gelu" if approximate == "none" else "gelu_tanh"


def gelu(x: Tensor, approximate: str = "none", *, out: Tensor | None = None) -> Array:
    """x times the normal distribution function of x, or with approximate="tanh" GPT-2's form of it."""
    return _apply(_FUNCTIONS[gelu_name(approximate)][0], x, None, None, out)


def bias_gelu(x: Tensor, bias: Tensor, *, out: Tensor | None = None) -> Array:
    """gelu(x + bias)."""
    return _apply(_FUNCTIONS["bias_gelu"][0], x, bias, None, out)


def leaky_relu(x: Tensor, slope: Tensor = 0.01, *, out: Tensor | None = None) -> Array:
    """x where that is positive, else slope * x. An array of slopes makes it PReLU."""
    return _core.leaky_relu(x, slope, out)


def gated_activation(
    gate: Tensor, up: Tensor, activation: str = "silu", *, out: Tensor | None = None
) -> Array:
    """activation(gate) * up, where the activation is "silu", "gelu" or "gelu_tanh"."""
    return _core.gated_activation(
        choice("gated_activation", "activation", activation, _core.Activation), gate, up, out
    )


def clip(
    x: Tensor, low: Tensor | None = None, high: Tensor | None = None, *, out: Tensor | None = None
) -> Array:
    """minimum(maximum(x, low), high)."""
    return _core.clip(x, low, high, out)


def where(condition: Tensor, a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Array:
    """a where the boolean condition is True, else b."""
    return _apply(_FUNCTIONS["where"][0], condition, a, b, out)


def film(x: Tensor, scale: Tensor, shift: Tensor, *, out: Tensor | None = None) -> Array:
    """x * scale + shift, for x [batch, channels, ...] and the others [batch, channels] or [channels]."""
    return _core.film(x, scale, shift, out)


def cast(x: Tensor, dtype: Any, *, out: Tensor | None = None) -> Array:
    """x in another type.

    A float is rounded to nearest even, or towards zero and into the range of an integer type, where NaN
    becomes 0. An integer wraps around into a narrower one.
    """
    # Not any string that NumPy takes: its "i8" is int64.
    name = (
        dtype
        if isinstance(dtype, str)
        else str(np.dtype(dtype))
        if isinstance(dtype, type | np.dtype)
        else ""
    )
    if (name := _SHORT_NAMES.get(name, name)) not in TYPE_NAMES:
        raise Error(f"cast: dtype is {dtype!r:.60}; expected {' or '.join(TYPE_NAMES)}")
    introduce(name)
    return _core.cast(x, _core.DType[TYPE_NAMES[name]], out)


def _step(step: Any) -> tuple[int, list[int]]:
    if not (isinstance(step, tuple | list) and step and isinstance(step[0], str) and step[0] in _FUNCTIONS):
        raise Error(
            f"chain: a step is {step!r:.60}; expected one of {', '.join(_FUNCTIONS)}, then its operands"
        )
    number, arity = _FUNCTIONS[step[0]]
    if len(step) - 1 != arity:
        raise Error(f"chain: {step[0]} is given {len(step) - 1} operands; expected {arity}")
    return number, [whole("chain", "an operand", each, bits=32) for each in step[1:]] + [0] * (3 - arity)


def chain(inputs: Sequence[Tensor], steps: Sequence[tuple[Any, ...]], *, out: Tensor | None = None) -> Array:
    """Runs elementwise steps in one pass over memory, and gives the result of the last.

    A step is a function's name and its operands' numbers. The inputs are numbered from 0, and the steps'
    results after them: chain([x, bias], [("add", 0, 1), ("relu", 2)]). Nothing is rounded to a half type on
    the way.
    """
    if not (isinstance(inputs, list | tuple) and isinstance(steps, list | tuple)):
        raise Error("chain: expected a list of inputs and a list of steps")
    return _core.chain(tuple(inputs), [_step(step) for step in steps], out)
