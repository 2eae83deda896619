"""What every kernel takes: any strides, DLPack, `out=`, threads, and a fork."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet
from comparisons import gaussian

WEIGHT = gaussian(64)
SQUARE = kernlet.Weights(gaussian(64, 64), "q4_0")
CACHE = kernlet.KvCache(1, 64, 6)
CACHE.append(gaussian(6, 1, 64), gaussian(6, 1, 64, seed=1))
KERNELS = {
    "exp": kernlet.exp,
    "softmax": kernlet.softmax,
    "gated_activation": lambda x, **out: kernlet.gated_activation(x, x, **out),
    "rms_norm": lambda x, **out: kernlet.rms_norm(x, WEIGHT, **out),
    "layer_norm": lambda x, **out: kernlet.layer_norm(x, WEIGHT[::-1], WEIGHT, **out),
    "add": lambda x, **out: kernlet.add(x, WEIGHT, **out),
    "log_softmax": lambda x, **out: kernlet.log_softmax(x, 0, **out),
    "causal_conv1d": lambda x, **out: kernlet.causal_conv1d(x, gaussian(64, 4), **out),
    "rope": lambda x, **out: kernlet.rope(x, kernlet.rope_frequencies(64), 3, **out),
    "linear": lambda x, **out: kernlet.linear(x, SQUARE, WEIGHT, **out),
    "cached_attention": lambda x, **out: kernlet.cached_attention(x, CACHE, **out),
}
SHAPE = (6, 3, 64)
LAYOUTS = {
    "fortran": lambda: np.zeros(SHAPE, np.float32, order="F"),
    "reversed": lambda: np.zeros(SHAPE, np.float32)[::-1, :, ::-1],
    "spaced": lambda: np.zeros((12, 4, 192), np.float32)[::2, 1:, ::3],
    "misaligned": lambda: np.zeros(6 * 3 * 64 * 4 + 1, np.uint8)[1:].view(np.float32).reshape(SHAPE),
    "odd strides": lambda: np.zeros(SHAPE, [("value", np.float32), ("flag", np.uint8)])["value"],
}


class ForeignTensor:
    """Has DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture(params=KERNELS)
def kernel(request):
    return KERNELS[request.param]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides_change_no_bit(kernel, layout):
    x, out = LAYOUTS[layout](), LAYOUTS[layout]()
    x[...] = gaussian(*SHAPE)
    assert kernel(x, out=out) is out
    assert_array_equal(out, kernel(gaussian(*SHAPE)))


def test_broadcast_and_foreign_inputs(kernel):
    x = np.broadcast_to(gaussian(64), SHAPE)
    assert_array_equal(kernel(x), kernel(x.copy()))
    out = np.empty(SHAPE, np.float32)
    kernel(ForeignTensor(x.copy()), out=ForeignTensor(out))
    assert_array_equal(out, kernel(x))


def test_out_may_be_the_input(kernel):
    x = gaussian(*SHAPE)
    expected = kernel(x)
    assert_array_equal(kernel(x, out=x), expected)


def test_out_may_not_overlap_part_of_the_input(kernel):
    memory = gaussian(*SHAPE)
    with pytest.raises(kernlet.Error, match="out partly overlaps"):
        kernel(memory[:5], out=memory[1:])


def test_no_rows_give_no_rows(kernel):
    assert kernel(np.empty((0, 3, 64), np.float32)).shape == (0, 3, 64)


@pytest.mark.parametrize(
    ("x", "out", "words"),
    [
        (np.zeros(SHAPE, np.complex64), None, "complex64"),
        (np.zeros(SHAPE, ">f4"), None, ">f4"),
        ("text", None, "expected float32"),
        (gaussian(*SHAPE), gaussian(6, 64), r"out has shape \[6, 64\]"),
        (gaussian(*SHAPE), np.zeros(SHAPE, np.int32), "out has type i(nt)?32"),
        (gaussian(*SHAPE), np.broadcast_to(WEIGHT, SHAPE), "not a writable"),
    ],
)
def test_wrong_arrays_are_named(kernel, x, out, words):
    with pytest.raises(kernlet.Error, match=words):
        kernel(x, out=out)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: kernlet.linear(gaussian(2, 63), SQUARE), r"\[2, 63\].*64"),
        (lambda: kernlet.linear(WEIGHT, SQUARE, gaussian(3)), r"bias has shape \[3\]"),
        (lambda: kernlet.linear(WEIGHT, gaussian(64, 64)), "kernlet.Weights"),
        (lambda: kernlet.linear(WEIGHT, SQUARE, precision="sloppy"), "sloppy"),
        (lambda: kernlet.Weights(WEIGHT), r"\[64\]"),
        (lambda: kernlet.embedding([2**32], SQUARE), "4294967296 is out of range"),
        (lambda: kernlet.rms_norm(WEIGHT, gaussian(3)), r"weight has shape \[3\]"),
        (lambda: kernlet.softmax(WEIGHT, 1), "axis"),
        (lambda: kernlet.gelu(WEIGHT, "sigmoid"), "sigmoid"),
        (lambda: kernlet.exp(np.zeros((1,) * 9, np.float32)), "9"),
        (lambda: CACHE.append(gaussian(1, 1, 64), gaussian(1, 1, 64)), "full"),
        (lambda: kernlet.Weights(gaussian(2, 2), np.float16), "format is .*float16"),
        (lambda: kernlet.Weights(gaussian(2, 256), "q8_k"), "cannot convert weights to 'q8_k'"),
        (lambda: kernlet.rms_norm(WEIGHT, WEIGHT, None), "eps is None"),
        (lambda: kernlet.rope_frequencies(64, scaling="linear"), "scaling is 'linear'"),
        (lambda: kernlet.KvCache(1, 1, 1, None), "kv is None"),
        (lambda: kernlet.cached_attention(WEIGHT, WEIGHT), "KvCache"),
        (lambda: kernlet.set_threads(0), "0"),
        (lambda: kernlet.set_max_isa("sse9"), "sse9"),
    ],
)
def test_wrong_arguments_are_named(call, words):
    with pytest.raises(kernlet.Error, match=words):
        call()


@pytest.fixture(scope="module")
def large_product():
    x, weights = gaussian(256, 1024), kernlet.Weights(gaussian(1024, 1024))
    return lambda: kernlet.linear(x, weights)


def test_concurrent_callers_get_their_own_results(large_product):
    expected = large_product()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: large_product(), range(12)):
            assert_array_equal(result, expected)


def test_kernels_release_the_gil():
    # With so long an interval, the other thread gets to run only if this one lets go.
    x = gaussian(1 << 20)
    out = np.empty_like(x)
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        other.start()
        go.set()
        released = any(kernlet.exp(x, out=out) is out and ran.is_set() for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert released


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_both_sides_of_a_fork_finish_with_equal_results(large_product):
    kernlet.set_threads(3)
    expected = large_product()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(not np.array_equal(large_product(), expected))
    assert_array_equal(large_product(), expected)
    assert os.waitpid(child, 0)[1] == 0
