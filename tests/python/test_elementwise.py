"""The elementwise kernels and the copies, against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import kernlet
from arrays import BF16, EVERY_TYPE, FLOATS, NUMBERS, arrays, assert_close, broadcasting_to, shapes
from comparisons import gaussian

erf = np.vectorize(math.erf, otypes=[float])
UNARY = {
    **{
        name: getattr(np, name)
        for name in (
            "exp",
            "log",
            "tanh",
            "abs",
            "sqrt",
            "reciprocal",
            "sin",
            "cos",
            "floor",
            "ceil",
            "round",
        )
    },
    "erf": erf,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "gelu": lambda x: x * np.vectorize(math.erfc, otypes=[float])(-x / 2**0.5) / 2,
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
}
EXACT = [
    "add",
    "subtract",
    "multiply",
    "minimum",
    "maximum",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
]


def wide(array):
    return array.astype(np.float64)


@pytest.mark.parametrize("name", UNARY)
@given(data=st.data(), shape=shapes(most=2), dtype=st.sampled_from(FLOATS))
def test_unary_functions(name, data, shape, dtype):
    x = data.draw(arrays(shape, dtype, mean=8 if name in ("log", "sqrt", "reciprocal") else 0))
    result = getattr(kernlet, name)(x)
    assert result.dtype == dtype
    assert_close(result, UNARY[name](wide(x)))


@pytest.mark.parametrize("name", EXACT)
@given(data=st.data(), shape=shapes(), dtype=st.sampled_from(NUMBERS))
def test_binary_functions_have_numpys_bits(name, data, shape, dtype):
    # Large enough for integer products to wrap around.
    deviation = 2 if name not in ("add", "multiply") or dtype in FLOATS else np.iinfo(dtype).max / 8
    a, b = (data.draw(arrays(data.draw(broadcasting_to(shape)), dtype, deviation)) for _ in range(2))
    assert_array_equal(getattr(kernlet, name)(a, b), getattr(np, name)(a, b), strict=True)


@given(data=st.data(), shape=shapes(), dtype=st.sampled_from(NUMBERS))
def test_where_clip_divide_and_power(data, shape, dtype):
    def operand(kind=dtype, *spread):
        return data.draw(arrays(data.draw(broadcasting_to(shape)), kind, *spread))

    condition, a, b, positive = (
        operand(np.bool_),
        operand(dtype, 9),
        operand(dtype, 0.5, 3),
        operand(dtype, 0.5, 4),
    )
    assert_array_equal(kernlet.where(condition, a, b), np.where(condition, a, b), strict=True)
    assert_array_equal(kernlet.clip(a, -2, b), np.minimum(np.maximum(wide(a), -2), wide(b)))
    assert_array_equal(kernlet.clip(a, high=b), np.minimum(a, b))
    if dtype in FLOATS:
        assert_close(kernlet.divide(a, positive), wide(a) / wide(positive))
        assert_close(kernlet.power(positive, b), wide(positive) ** wide(b))
        assert_array_equal(kernlet.power(a, 2), a * a)
    else:
        assert_array_equal(kernlet.divide(a, positive), np.trunc(a / positive))
        assert_array_equal(kernlet.power(a, 7 * b), a ** (7 * b))


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        (np.float16, BF16, np.float32),
        (np.float16, np.float32, np.float32),
        (np.float32, np.float64, np.float64),
        (np.int32, np.int64, np.int64),
    ],
)
def test_mixed_types_give_one_that_holds_both(first, second, result):
    a, b = (9 * gaussian(5, 40)).astype(first), (9 * gaussian(40)).astype(second)
    assert_array_equal(kernlet.add(a, b), a.astype(result) + b.astype(result), strict=True)
    assert_array_equal(kernlet.subtract(3, a), first(3) - a, strict=True)


def test_a_number_keeps_its_bits_in_half_arithmetic_but_is_compared_as_a_half():
    x = np.array([1e-3, 0.1], np.float16)
    assert_array_equal(kernlet.multiply(x, 1e5), (x * np.float32(1e5)).astype(np.float16), strict=True)
    assert_array_equal(kernlet.chain([x, 1e5], [("multiply", 0, 1), ("divide", 2, 1)]), x, strict=True)
    assert kernlet.equal(x, 0.1).tolist() == [False, True]
    kernlet.multiply(x, 0.5)
    assert kernlet.last_path() == f"multiply/f16/{kernlet.isa()}/scalar"


def test_a_long_integer_is_rounded_once(base_target):
    tie = 2**62 + 2**54
    assert wide(kernlet.cast(np.array([tie, tie + 1, -tie - 1]), "bf16")).tolist() == [
        2**62,
        2**62 + 2**55,
        -(2**62) - 2**55,
    ]


@pytest.mark.parametrize("source", EVERY_TYPE)
@pytest.mark.parametrize("dtype", EVERY_TYPE)
def test_casts(source, dtype, base_target):
    x = (np.abs(gaussian(3, 37)) * 25).astype(source)
    assert_array_equal(kernlet.cast(x, dtype), wide(x).astype(dtype), strict=True)


@pytest.mark.parametrize("half", [np.float16, BF16])
def test_casts_to_half_types_round_ties_to_even(half, base_target):
    every = np.arange(0x7B00, dtype=np.uint16).view(half).astype(np.float32)
    ties = (every[:-1] + every[1:]) / 2
    x = np.concatenate([ties, np.nextafter(ties, np.float32(0)), -np.nextafter(ties, np.float32(np.inf))])
    assert_array_equal(kernlet.cast(x, half).view(np.uint16), x.astype(half).view(np.uint16))


def test_fused_functions(base_target):
    x, other = gaussian(2, 5, 67), gaussian(2, 5)
    assert_close(kernlet.bias_gelu(x, x[0, 0]), UNARY["gelu"](wide(x) + x[0, 0]))
    assert kernlet.last_path() == f"bias_gelu/f32/{base_target}/row"
    assert_close(kernlet.film(x, other, other[0]), wide(x) * other[..., None] + other[0, :, None])
    assert kernlet.last_path() == f"film/f32/{base_target}/channel"
    approximate = wide(x) * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * wide(x) ** 3))) / 2
    assert_close(kernlet.gelu(x, "tanh"), approximate)
    for activation, expected in {
        "silu": UNARY["silu"](wide(x)),
        "gelu": UNARY["gelu"](wide(x)),
        "gelu_tanh": approximate,
    }.items():
        assert_close(kernlet.gated_activation(x, x[::-1], activation), expected * x[::-1])


@given(data=st.data(), shape=shapes(1))
def test_a_chain_has_the_bits_of_its_steps(data, shape):
    x, y = data.draw(arrays(shape)), data.draw(arrays(data.draw(broadcasting_to(shape))))
    steps = [("exp", 1), ("multiply", 0, 3), ("less", 0, 2), ("where", 5, 4, 3)]
    grown = kernlet.exp(y)
    assert_array_equal(kernlet.chain([x, y, 0.5], steps), np.where(x < 0.5, x * grown, grown), strict=True)


@given(data=st.data(), shape=shapes(1, 4), dtype=st.sampled_from(EVERY_TYPE))
def test_copies(data, shape, dtype):
    shape = (min(shape[0], 3), *shape[1:]) if len(shape) == 4 else shape
    x, axis = data.draw(arrays(shape, dtype, 30)), data.draw(st.integers(-len(shape), len(shape) - 1))
    order = data.draw(st.permutations(range(len(shape))))
    result = kernlet.transpose(x, order)
    assert result.flags.c_contiguous and not np.shares_memory(result, x)
    assert_array_equal(result, x.transpose(order), strict=True)
    spread = np.broadcast_to(data.draw(arrays(data.draw(broadcasting_to(shape)), dtype, 30)), shape)
    assert_array_equal(kernlet.contiguous(spread), spread, strict=True)

    cuts = sorted(data.draw(st.lists(st.integers(0, shape[axis]), max_size=3)))
    parts = kernlet.split(x, np.diff([0, *cuts, shape[axis]]), axis)
    for part, expected in zip(parts, np.split(x, cuts, axis), strict=True):
        assert_array_equal(part, expected, strict=True)
    assert_array_equal(kernlet.concat(parts, axis), x, strict=True)


def test_copies_reach_their_loops(base_target):
    x = gaussian(100, 4)
    calls = {
        "copy/transpose": lambda: kernlet.contiguous(x.T),
        "copy/rows": lambda: kernlet.contiguous(x[::2]),
        "split/unzip": lambda: kernlet.split(x, [1] * 4, 1),
        "concat/zip": lambda: kernlet.concat([x[:, :1].copy()] * 2, 1),
    }
    for path, call in calls.items():
        call()
        assert kernlet.last_path() == path.replace("/", f"/f32/{base_target}/")


X, WHOLE = gaussian(2, 3), np.arange(3, dtype=np.int32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: kernlet.add(X, X.T), r"add: shapes \[2, 3\] and \[3, 2\] do not broadcast"),
        (lambda: kernlet.add(X, WHOLE), "the second input has type i32"),
        (lambda: kernlet.add(WHOLE, 0.5), "is a float; expected a whole number that fits i32"),
        (lambda: kernlet.add(WHOLE, 2**31), "out of range; expected a whole number that fits i32"),
        (lambda: kernlet.add(X, None), "the second input has type object"),
        (lambda: kernlet.add(X > 0, X > 0), "has type bool"),
        (lambda: kernlet.divide(WHOLE, WHOLE), "a divisor is 0"),
        (lambda: kernlet.exp(WHOLE), "has type i32"),
        (lambda: kernlet.where(X, X, X), "expected bool"),
        (lambda: kernlet.cast(X, np.int16), "dtype is .*int16"),
        (lambda: kernlet.chain([X], [("exp", 1)]), "step 0 takes value 1"),
        (lambda: kernlet.chain([X], [("add", 0)]), "add is given 1 operands"),
        (lambda: kernlet.chain([WHOLE], [("neg", 0), ("exp", 1)]), "step 1 is exp, which takes floats"),
        (lambda: kernlet.chain([WHOLE, X], [("exp", 1)]), "the second input has type f32"),
        (lambda: kernlet.chain([WHOLE.astype(np.int8), X], [("neg", 1)]), "the first input has type i8"),
        (lambda: kernlet.cast(X, "i8"), "dtype is 'i8'"),
        (lambda: kernlet.cast(X, (np.float32, -1)), "dtype is"),
        (lambda: kernlet.chain([X], ["exp"]), "a step is 'exp'"),
        (lambda: kernlet.split(X, [1, 1], 1), "the parts have 2 along axis 1; expected 3"),
        (lambda: kernlet.split(X, [4, -1], 1), "a size of 4"),
        (lambda: kernlet.split(X, 3, 1), "sizes is 3"),
        (lambda: kernlet.concat([X, WHOLE]), r"a part has shape \[3\]"),
        (lambda: kernlet.transpose(X, [0, 0]), r"axes is \[0, 0\]"),
    ],
)
def test_wrong_arguments_are_named(call, words):
    with pytest.raises(kernlet.Error, match=words):
        call()
