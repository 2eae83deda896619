"""The operator kernels against PyTorch, which works in float64 on the same values."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

import kernlet
from arrays import FLOATS, NARROW, arrays, assert_close, broadcasting_to, shapes, sizes

narrow, small = st.sampled_from(NARROW), st.integers(1, 3)


def tensor(array, dtype=np.float64):
    return (
        None if array is None else torch.from_numpy(np.array(array, bool if array.dtype == bool else dtype))
    )


def torch_function(name):
    name = {"equal": "eq", "power": "pow"}.get(name, name)
    return getattr(torch, name, None) or getattr(functional, name)


UNARY = [
    "exp",
    "log",
    "tanh",
    "erf",
    "sigmoid",
    "silu",
    "softplus",
    "mish",
    "gelu",
    "relu",
    "leaky_relu",
    "abs",
    "neg",
    "sqrt",
    "reciprocal",
    "sin",
    "cos",
    "floor",
    "ceil",
    "round",
]
BINARY = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "power",
    "minimum",
    "maximum",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
]


def special_values(dtype):
    tiny = float(np.finfo(dtype).smallest_subnormal)
    return np.array([np.nan, 0, -0.0, tiny, -tiny, 64 * tiny, -64 * tiny, 1, -1, 2.5, np.inf, -np.inf], dtype)


def assert_same(result, expected, signs=True):
    expected = expected.numpy()
    if expected.dtype == bool:
        return assert_array_equal(result, expected)
    assert_allclose(result, expected, rtol=1e-6, atol=float(np.finfo(result.dtype).smallest_subnormal))
    assert not signs or (np.signbit(result) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unary_special_values(name, dtype, base_target, monkeypatch):
    # PyTorch's own gelu keeps the sign of a zero. oneDNN's, which it prefers, drops it on AVX2.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    # At an infinity, PyTorch gives NaN for some functions that have a limit.
    x = special_values(dtype)[: -2 if name in ("silu", "mish", "gelu") else None]
    assert_same(getattr(kernlet, name)(x), torch_function(name)(tensor(x, dtype)))


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_binary_special_values(name, dtype, base_target):
    a, b = np.meshgrid(special_values(dtype), special_values(dtype))
    # Which of two zeros is the larger depends on PyTorch's loop.
    assert_same(
        getattr(kernlet, name)(a, b),
        torch_function(name)(tensor(a, dtype), tensor(b, dtype)),
        name not in ("minimum", "maximum"),
    )


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e-40])
@pytest.mark.parametrize("axis", [0, 1])
def test_rows_with_a_special_value(value, axis, base_target):
    x = np.random.default_rng(0).standard_normal((20, 21), np.float32)
    x[3, 17] = x[:, 5] = x[9] = value
    for name in ("softmax", "log_softmax", "sum", "mean", "amax", "amin", "argmax"):
        result = getattr(kernlet, name.removeprefix("a") if name != "argmax" else name)(x, axis)
        assert_allclose(result, getattr(torch, name)(tensor(x), axis), rtol=1e-5, atol=1e-44, err_msg=name)
    assert_allclose(kernlet.layer_norm(x, None), functional.layer_norm(tensor(x), [21]), atol=1e-5)
    assert_allclose(kernlet.rms_norm(x, None), functional.rms_norm(tensor(x), [21], eps=1e-5), atol=1e-5)


@pytest.mark.parametrize("shape", [(0, 4, 5), (2, 4, 0)])
def test_empty_tensors(shape):
    x = np.empty(shape, np.float32)
    for axis in range(3):
        for name in ("softmax", "sum", "mean"):
            assert_array_equal(
                getattr(kernlet, name)(x, axis),
                getattr(torch, name)(tensor(x, np.float32), axis).numpy(),
                strict=True,
            )
    for result in (
        kernlet.exp(x),
        kernlet.add(x, 1),
        kernlet.layer_norm(x, None),
        kernlet.group_norm(x, 2),
        kernlet.contiguous(x),
    ):
        assert result.shape == shape
    if shape[0] == 0:
        weight = np.ones((3, 4, 2), np.float32)
        assert kernlet.conv1d(x, weight).shape == torch.conv1d(tensor(x), tensor(weight)).shape
        assert kernlet.max_pool1d(x, 2).shape == functional.max_pool1d(tensor(x), 2).shape


@pytest.mark.parametrize("name", UNARY)
@given(data=st.data(), shape=shapes(1, 2), dtype=st.sampled_from(FLOATS))
def test_unary_functions(name, data, shape, dtype):
    x = data.draw(arrays(shape, dtype, 2, 12 * (name == "reciprocal")))
    assert_close(getattr(kernlet, name)(x), torch_function(name)(tensor(x)), 1e-5 if name == "gelu" else 1e-6)


@given(data=st.data(), shape=shapes(2), dtype=st.sampled_from(FLOATS))
def test_norms(data, shape, dtype):
    x, normalized = data.draw(arrays(shape, dtype)), shape[data.draw(st.integers(0, len(shape) - 1)) :]
    weight, bias = data.draw(arrays(normalized, dtype)), data.draw(arrays(normalized, dtype))
    assert_close(
        kernlet.layer_norm(x, weight, bias, 0.1, axis=-len(normalized)),
        torch.layer_norm(tensor(x), normalized, tensor(weight), tensor(bias), 0.1),
    )
    assert_close(
        kernlet.rms_norm(x, weight, 0.1, axis=-len(normalized)),
        torch.rms_norm(tensor(x), normalized, tensor(weight), 0.1),
    )
    mean, variance = data.draw(arrays(shape[1:2], dtype)), data.draw(arrays(shape[1:2], dtype, 1, 6))
    assert_close(
        kernlet.batch_norm(x, mean, variance, None, variance),
        functional.batch_norm(tensor(x), tensor(mean), tensor(variance), None, tensor(variance)),
    )
    assert_close(
        kernlet.group_norm(x, 1, variance, mean, 0.1),
        torch.group_norm(tensor(x), 1, tensor(variance), tensor(mean), 0.1),
    )


@given(
    data=st.data(),
    batch=small,
    heads=small,
    group=small,
    queries=sizes,
    keys=st.integers(1, 600),
    dim=sizes,
    width=sizes,
    dtype=narrow,
)
def test_attention(data, batch, heads, group, queries, keys, dim, width, dtype, base_target):
    q = data.draw(arrays((batch, heads * group, queries, dim), dtype))
    k, v = (data.draw(arrays((batch, heads, keys, size), dtype)) for size in (dim, width))
    scores = (batch, heads * group, queries, keys)
    mask = data.draw(
        st.none() | arrays(data.draw(broadcasting_to(scores)), data.draw(st.sampled_from([np.bool_, dtype])))
    )
    lengths = data.draw(st.none() | st.lists(st.integers(0, keys), min_size=batch, max_size=batch))
    causal = data.draw(st.booleans())
    offset, window = (data.draw(st.none() | st.integers(least, 200)) if causal else None for least in (-3, 1))
    softcap = data.draw(st.sampled_from([0, 0, 2]))

    valid, key = np.reshape(lengths or [keys], (-1, 1, 1, 1)), np.arange(keys)
    own = np.arange(queries)[:, None] + (valid - queries if offset is None else offset)
    seen = (key < valid) & (((key <= own) & (key > own - (window or 10**6))) | (not causal))
    added = (
        0 if mask is None else np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(np.float64)
    )
    bias = tensor(np.broadcast_to(np.where(seen, added, -np.inf), scores))
    if softcap:
        raw = tensor(q) @ tensor(k).repeat_interleave(group, 1).mT * dim**-0.5
        bias += softcap * torch.tanh(raw / softcap) - raw
    expected = functional.scaled_dot_product_attention(tensor(q), tensor(k), tensor(v), bias, enable_gqa=True)
    assert_close(
        kernlet.attention(q, k, v, mask, causal, offset, None, softcap, window, lengths=lengths),
        expected,
        1e-5,
    )


@pytest.mark.parametrize("name", ["conv1d", "conv2d", "conv_transpose1d"])
@given(data=st.data(), groups=small, inputs=sizes, outputs=sizes, dtype=narrow)
def test_convolutions(name, data, groups, inputs, outputs, dtype, base_target):
    def each(strategy):
        return tuple(data.draw(strategy) for _ in range(2 if name == "conv2d" else 1))

    if data.draw(st.integers(0, 3)) == 0:
        groups, inputs, outputs = inputs, 1, 1
    kernel, stride, dilation, padding = (
        each(st.integers(1, 5)),
        each(st.integers(1, 4)),
        each(small),
        each(st.integers(0, 3)),
    )
    extent = [
        size + (taps - 1) * step
        for size, taps, step in zip(each(st.integers(1, 30)), kernel, dilation, strict=True)
    ]
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    channels = (outputs * groups, inputs)
    if name == "conv_transpose1d":
        channels, extent[0] = (inputs * groups, outputs), extent[0] + 2 * padding[0]
        options["output_padding"] = data.draw(st.integers(0, max(stride[0], dilation[0]) - 1))
    x, weight = (
        data.draw(arrays((data.draw(small), inputs * groups, *extent), dtype)),
        data.draw(arrays((*channels, *kernel), dtype)),
    )
    bias = data.draw(st.none() | arrays((outputs * groups,), dtype))
    assert_close(
        getattr(kernlet, name)(x, weight, bias, **options),
        getattr(torch, name)(tensor(x), tensor(weight), tensor(bias), **options),
        1e-5,
    )


@given(
    data=st.data(),
    channels=sizes,
    extent=shapes(1, 2),
    size=st.integers(1, 4),
    stride=small,
    dilation=small,
    flags=st.tuples(st.booleans(), st.booleans()),
    dtype=narrow,
)
def test_pooling(data, channels, extent, size, stride, dilation, flags, dtype, base_target):
    padding = data.draw(st.integers(0, size // 2))
    x = data.draw(arrays((2, channels, *(length + (size - 1) * dilation for length in extent)), dtype))
    highest = getattr(functional, f"max_pool{len(extent)}d")(
        tensor(x), size, stride, padding, dilation, ceil_mode=flags[0]
    )
    assert_array_equal(
        getattr(kernlet, f"max_pool{len(extent)}d")(x, size, stride, padding, dilation, flags[0]).astype(
            np.float64
        ),
        highest,
    )
    average = getattr(functional, f"avg_pool{len(extent)}d")(tensor(x), size, stride, padding, *flags)
    assert_close(getattr(kernlet, f"avg_pool{len(extent)}d")(x, size, stride, padding, *flags), average)


@given(data=st.data(), tokens=sizes, channels=st.integers(1, 300), width=st.integers(1, 5), dtype=narrow)
def test_causal_convolution(data, tokens, channels, width, dtype):
    x, weight, bias = (
        data.draw(arrays(shape, dtype)) for shape in ((2, tokens, channels), (channels, width), (channels,))
    )
    sums = torch.conv1d(tensor(x).mT, tensor(weight)[:, None], tensor(bias), 1, width - 1, 1, channels)[
        ..., :tokens
    ].mT
    assert_close(kernlet.causal_conv1d(x, weight, bias, silu=True), functional.silu(sums))


@pytest.mark.parametrize("cell", ["lstm", "tanh", "relu"])
@given(data=st.data(), steps=st.integers(1, 9), batch=sizes, inputs=sizes, hidden=sizes)
def test_recurrence(cell, data, steps, batch, inputs, hidden):
    torch.manual_seed(0)
    layer = (
        torch.nn.LSTM(inputs, hidden) if cell == "lstm" else torch.nn.RNN(inputs, hidden, nonlinearity=cell)
    )
    of_input, of_hidden, first_bias, second_bias = (
        each.detach().clone() for each in layer.requires_grad_(False).parameters()
    )
    weights = kernlet.RecurrentWeights(cell, of_input, of_hidden, first_bias + second_bias)
    x, h, c = (
        data.draw(arrays(shape)) for shape in ((steps, batch, inputs), (batch, hidden), (batch, hidden))
    )
    if cell == "lstm":
        expected, (_, last) = layer.double()(tensor(x), (tensor(h)[None], tensor(c)[None]))
        result, (_, state) = kernlet.lstm(x, weights, (h, c))
    else:
        expected, last = layer.double()(tensor(x), tensor(h)[None])
        result, state = kernlet.rnn(x, weights, h)
    assert_close(result, expected, 1e-5)
    assert_close(state, last[0], 1e-5)
