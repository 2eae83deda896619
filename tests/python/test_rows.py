"""Softmax, the reductions and the norms, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import kernlet
from arrays import FLOATS, arrays, assert_close, broadcasting_to, shapes
from comparisons import gaussian

types = st.sampled_from(FLOATS)


def wide(array):
    return array.astype(np.float64)


@given(data=st.data(), shape=shapes(1), dtype=types)
def test_softmax_along_any_axis(data, shape, dtype, base_target):
    x, axis = data.draw(arrays(shape, dtype, 3)), data.draw(st.integers(-len(shape), len(shape) - 1))
    shifted = wide(x) - wide(x).max(axis, keepdims=True)
    total = np.exp(shifted).sum(axis, keepdims=True)
    assert_close(kernlet.softmax(x, axis), np.exp(shifted) / total)
    assert_close(kernlet.log_softmax(x, axis), shifted - np.log(total), 2e-6)
    assert_array_equal(kernlet.softmax(x, axis), kernlet.softmax(x.copy(), axis))


@given(data=st.data(), shape=shapes(1), dtype=types, keepdims=st.booleans())
def test_reductions(data, shape, dtype, keepdims, base_target):
    x, axis = data.draw(arrays(shape, dtype, 0.03, 0.03)), data.draw(st.integers(-len(shape), len(shape) - 1))
    axes = data.draw(st.sampled_from([axis, None, tuple(data.draw(st.sets(st.integers(0, len(shape) - 1))))]))
    for name in ("sum", "mean"):
        assert_close(
            getattr(kernlet, name)(x, axes, keepdims=keepdims),
            getattr(wide(x), name)(axes, keepdims=keepdims),
        )
    x.flat[data.draw(st.integers(0, x.size - 1))] = data.draw(st.sampled_from([0, np.nan, np.inf, -np.inf]))
    for name, along in {"max": axes, "min": axes, "argmax": None if axes is None else axis}.items():
        assert_array_equal(
            wide(getattr(kernlet, name)(x, along, keepdims=keepdims)),
            getattr(wide(x), name)(along, keepdims=keepdims),
        )


@given(data=st.data(), shape=shapes(1), dtype=types, scale_type=types, centres=st.booleans())
def test_norms_over_trailing_axes(data, shape, dtype, scale_type, centres, base_target):
    scale_type = dtype if dtype is np.float64 else scale_type
    x, residual = data.draw(arrays(shape, dtype, 1, 2)), data.draw(st.none() | arrays(shape, dtype))
    weight, bias = (data.draw(arrays(data.draw(broadcasting_to(shape)), scale_type)) for _ in range(2))
    axis = data.draw(st.integers(0, len(shape) - 1))
    over = tuple(range(axis, len(shape)))
    total = wide(x) + (0 if residual is None else wide(residual))
    centred = total - centres * total.mean(over, keepdims=True)
    factor = 1 / np.sqrt((centred**2).mean(over, keepdims=True) + 0.5)

    inverse, sums = np.empty(factor.shape, np.float32), np.empty(shape, dtype)
    options = {"eps": 0.5, "axis": axis, "residual": residual, "inverse_out": inverse, "sum_out": sums}
    result = (
        kernlet.layer_norm(x, weight, bias, **options) if centres else kernlet.rms_norm(x, weight, **options)
    )
    assert result.dtype == dtype
    assert_close(result, centred * factor * wide(weight) + centres * wide(bias), 2e-6)
    assert_close(inverse, factor)
    assert_close(sums, total)


@given(data=st.data(), groups=st.integers(1, 4), each=st.integers(2, 5), rest=shapes(0, 2), dtype=types)
def test_group_and_batch_norms(data, groups, each, rest, dtype):
    x = data.draw(arrays((2, groups * each, *rest), dtype))
    weight, bias, mean, variance = (
        data.draw(arrays((groups * each,), dtype, 1, centre)) for centre in (0, 0, 0, 6)
    )

    def spread(array):
        return wide(array).reshape(-1, *[1] * len(rest))

    grouped = wide(x).reshape(2, groups, -1)
    normal = (grouped - grouped.mean(-1, keepdims=True)) / np.sqrt(grouped.var(-1, keepdims=True) + 0.1)
    assert_close(
        kernlet.group_norm(x, groups, weight, bias, 0.1),
        normal.reshape(x.shape) * spread(weight) + spread(bias),
    )
    normal = (wide(x) - spread(mean)) / np.sqrt(spread(variance) + 0.1)
    assert_close(
        kernlet.batch_norm(x, mean, variance, weight, bias, 0.1), normal * spread(weight) + spread(bias)
    )


X = gaussian(40, 64)


@pytest.mark.parametrize(
    ("call", "path"),
    [
        (lambda: kernlet.softmax(X), "softmax/short-rows"),
        (lambda: kernlet.softmax(gaussian(2, 4096)), "softmax/short-rows"),
        (lambda: kernlet.softmax(gaussian(2, 4097)), "softmax/rows"),
        (lambda: kernlet.log_softmax(X), "log_softmax/rows"),
        (lambda: kernlet.softmax(X, 0), "softmax/columns"),
        (lambda: kernlet.sum(X, 1), "sum/rows"),
        (lambda: kernlet.argmax(X, 0), "argmax/columns"),
        (lambda: kernlet.mean(gaussian(40_000)), "mean/pieces"),
        (lambda: kernlet.rms_norm(X, X[0]), "rms_norm/rows"),
        (lambda: kernlet.group_norm(X[None], 4, X[:, 0]), "group_norm/planes"),
    ],
)
def test_paths(call, path, base_target):
    call()
    assert kernlet.last_path() == path.replace("/", f"/f32/{base_target}/")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: kernlet.sum(X, 2), r"sum: axis 2 is out of range for shape \[40, 64\]"),
        (lambda: kernlet.sum(X, (1, -1)), "axis -1 is given twice"),
        (lambda: kernlet.sum(X, 1.0), "axis is 1.0"),
        (lambda: kernlet.sum(X, 1, out=X[:, 0]), "out overlaps x"),
        (lambda: kernlet.max(X[:0], 0), "at least one element"),
        (lambda: kernlet.mean(X > 0), "x has type bool"),
        (lambda: kernlet.rms_norm(X, None, statistics="f16"), "statistics is 'f16'"),
        (
            lambda: kernlet.rms_norm(X, None, inverse_out=gaussian(40)),
            r"has shape \[40\]; expected \[40, 1\]",
        ),
        (lambda: kernlet.group_norm(X, 5), "5 groups; expected a number that divides the 64 channels"),
        (lambda: kernlet.batch_norm(X, X[0], X[0, 1:]), r"variance has shape \[63\]"),
    ],
)
def test_wrong_arguments_are_named(call, words):
    with pytest.raises(kernlet.Error, match=words):
        call()
