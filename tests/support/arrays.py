"""Hypothesis strategies for arrays of any type and strides."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

BF16 = ml_dtypes.bfloat16
NARROW = [np.float32, np.float16, BF16]
FLOATS = [*NARROW, np.float64]
NUMBERS = [*FLOATS, np.int32, np.int64]
EVERY_TYPE = [*NUMBERS, np.int8, np.uint8, np.bool_]

sizes = st.sampled_from([1, 2, 3, 4, 7, 16, 33, 70])


def shapes(least=0, most=3):
    return st.lists(sizes, min_size=least, max_size=most).map(tuple)


@st.composite
def arrays(draw, shape, dtype=np.float32, deviation=1.0, mean=0.0):
    """Gaussian values: dense, or with axes permuted, spaced and reversed."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    values = mean + deviation * random.standard_normal(shape)
    values = np.asarray(
        values > -1
        if dtype is np.bool_
        else values.astype(np.int64)
        if np.dtype(dtype).kind in "iu"
        else values
    ).astype(dtype)
    if not shape or draw(st.booleans()):
        return values
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    memory = np.zeros([shape[axis] * abs(steps[axis]) for axis in order], dtype)
    array = memory.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    array[...] = values
    return array


@st.composite
def broadcasting_to(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) :] if draw(st.booleans()) else shape
    return tuple(draw(st.sampled_from([size, size, 1])) for size in kept)


def assert_close(result, expected, tolerance=1e-6):
    """Within a tolerance of the whole's size, and one rounding to the result's type."""
    result, expected = np.asarray(result), np.asarray(expected, np.float64)
    assert result.shape == expected.shape
    if result.dtype == np.float64:
        tolerance *= 1e-8
    limits = ml_dtypes.finfo(result.dtype)
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    slack = tolerance * size + float(limits.smallest_subnormal)
    np.testing.assert_allclose(result.astype(np.float64), expected, rtol=float(limits.eps) / 2, atol=slack)
