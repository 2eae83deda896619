"""Attention, convolution and recurrence from Python. tests/oracles/test_pytorch.py draws their shapes."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import kernlet
from arrays import assert_close
from comparisons import gaussian, relative_error


@pytest.mark.parametrize(
    ("queries", "keys", "path"),
    [(1, 100, "decode"), (1, 1000, "decode-split"), (3, 100, "burst"), (40, 100, "prefill")],
)
def test_attention_takes_its_path_and_agrees_with_the_cache(queries, keys, path, base_target):
    q, k, v = gaussian(1, 4, queries, 32), gaussian(1, 2, keys, 32), gaussian(1, 2, keys, 32, seed=1)
    result = kernlet.attention(q, k, v, window=70 if keys == 100 else None, causal=True)
    assert kernlet.last_path() == f"attention/f32/{base_target}/{path}"
    cache = kernlet.KvCache(2, 32, keys, "f32")
    cache.append(k[0].swapaxes(0, 1), v[0].swapaxes(0, 1))
    cached = kernlet.cached_attention(q[0].swapaxes(0, 1), cache, window=70 if keys == 100 else None)
    assert_close(result[0], cached.swapaxes(0, 1), 1e-5)


def test_a_masked_key_does_not_leak_and_a_fully_masked_row_is_zeros(base_target):
    q, k, v = gaussian(1, 1, 2, 4), gaussian(1, 1, 2, 4), gaussian(1, 1, 2, 4, seed=1)
    k[..., 1, :] = v[..., 1, :] = np.nan
    assert_array_equal(
        kernlet.attention(q, k, v, [[True, False], [False, False]])[0, 0], [v[0, 0, 0], [0] * 4]
    )


@pytest.mark.parametrize(
    ("format", "in_path", "tolerance"), [("f32", "f32", 1e-5), ("bf16", "bf16", 4e-3), ("int8", "i8", 2e-2)]
)
def test_packed_convolution_weights(format, in_path, tolerance, base_target):
    x, weight, bias = gaussian(2, 20, 9, 11), gaussian(70, 20, 3, 3), gaussian(70)
    windows = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1), (0, 2))), (3, 3), (2, 3))[:, :, ::2]
    expected = np.einsum("bihwyx,oiyx->bohw", windows.astype(np.float64), weight) + bias[:, None, None]
    result = kernlet.conv2d(x, kernlet.ConvWeights(weight, format), bias, (2, 1), (1, (0, 2)))
    assert kernlet.last_path() == f"conv2d/{in_path}/{base_target}/packed"
    assert relative_error(result, expected) < tolerance


def test_an_rnn_carries_its_state_and_leaves_the_callers_alone(base_target):
    x, first, of_input, of_hidden = gaussian(4, 3, 5), gaussian(3, 7), gaussian(7, 5), gaussian(7, 7) / 3
    state, expected = first.astype(np.float64), []
    for step in x:
        expected.append(state := np.tanh(step @ of_input.T + state @ of_hidden.T))
    result, last = kernlet.rnn(x, kernlet.RecurrentWeights("tanh", of_input, of_hidden), first)
    assert kernlet.last_path() == f"rnn/f32/{base_target}/fused"
    assert_close(result, expected, 1e-5)
    assert_array_equal(last, result[-1])
    assert_array_equal(first, gaussian(3, 7))


X, WEIGHT, HEADS = gaussian(1, 6, 10), gaussian(4, 6, 3), gaussian(1, 2, 3, 8)
LSTM = kernlet.RecurrentWeights("lstm", gaussian(8, 10), gaussian(8, 2))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: kernlet.attention(X, X, X), r"q has shape \[1, 6, 10\]; expected \[batch, heads"),
        (lambda: kernlet.attention(*[HEADS.astype(np.float64)] * 3), "q has type f64"),
        (lambda: kernlet.attention(HEADS, HEADS, HEADS, np.ones((3, 3), np.int32)), "mask has type i32"),
        (lambda: kernlet.attention(HEADS, HEADS, HEADS, lengths=[4]), "lengths has 4; expected 0 to 3"),
        (lambda: kernlet.attention(HEADS, HEADS, HEADS, softcap=-1), "a softcap of -1"),
        (
            lambda: kernlet.conv1d(X, WEIGHT, groups=3),
            "3 groups; expected a number that divides the 4 output channels",
        ),
        (lambda: kernlet.conv1d(X, WEIGHT, groups=2), r"expected \[batch, 12, length\]"),
        (lambda: kernlet.conv1d(X, WEIGHT, padding="same"), "padding is 'same'"),
        (lambda: kernlet.conv1d(X, WEIGHT, dilation=5), "the window spans 11"),
        (
            lambda: kernlet.conv1d(X, kernlet.ConvWeights(WEIGHT, transposed=True)),
            "expected transposed=False",
        ),
        (lambda: kernlet.conv2d(X, WEIGHT), r"weight has shape \[4, 6, 3\]; expected 4 axes"),
        (lambda: kernlet.conv_transpose1d(X, gaussian(6, 4, 3), output_padding=1), "output_padding 1"),
        (lambda: kernlet.ConvWeights(WEIGHT, "q4_0"), "format is 'q4_0'"),
        (lambda: kernlet.causal_conv1d(X, gaussian(10, 17)), "a width of 1 to 16"),
        (lambda: kernlet.causal_conv1d(X, gaussian(10, 4), state=[0]), "state is not a writable"),
        (lambda: kernlet.max_pool2d(X, 2), r"expected \[batch, channels, height, width\]"),
        (lambda: kernlet.max_pool1d(X, 2, padding=2), "padding is 2"),
        (lambda: kernlet.rnn(X, LSTM), "the weights are those of an LSTM"),
        (lambda: kernlet.lstm(X, LSTM, (gaussian(6, 2), gaussian(2))), r"the cell state has shape \[2\]"),
        (lambda: kernlet.RecurrentWeights("gru", X, X), "cell is 'gru'"),
    ],
)
def test_wrong_arguments_are_named(call, words):
    with pytest.raises(kernlet.Error, match=words):
        call()
