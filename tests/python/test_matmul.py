"""The dense products, against NumPy."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.lib.stride_tricks import as_strided

import kernlet
from cpu import takes_bf16_dot

# Half types are summed in f32, so their error is that of rounding the result.
TOLERANCES = {np.float32: 1e-5, np.float64: 1e-13, np.float16: 2**-11, ml_dtypes.bfloat16: 2**-8}
REALS = list(TOLERANCES)
BYTES = [np.uint8, np.int8]

seeds = st.integers(0, 2**32 - 1)
sides = st.one_of(st.integers(0, 9), st.integers(1, 70), st.integers(200, 300))
batched_shapes = mutually_broadcastable_shapes(
    signature=np.matmul.signature, min_side=0, max_side=4, max_dims=3
)


def draw(random, shape, dtype):
    """An array in one of several layouts."""
    if np.dtype(dtype).itemsize == 1:
        array = random.integers(0, 256, shape).astype(dtype)
    else:
        array = np.asarray(random.standard_normal(shape)).astype(dtype)
    layout = random.integers(7) if array.ndim and array.size else 0
    if layout == 1:
        return np.asfortranarray(array)
    if layout == 2:
        return np.flip(array, random.integers(array.ndim))
    if layout == 3:
        return array.repeat(2, -1)[..., ::2]
    return np.broadcast_to(array[:1], shape) if layout == 4 else array


def wide(array):
    return np.asarray(array).astype(np.float64)


def assert_near(result, expected, dtype, size):
    """`size` is what the error is relative to: a sum of few terms may cancel to nothing."""
    assert (np.shape(result), result.dtype) == (np.shape(expected), dtype)
    assert np.linalg.norm(wide(result) - expected) <= TOLERANCES[dtype] * max(np.linalg.norm(expected), size)


@pytest.mark.parametrize("dtype", REALS)
@given(m=sides, n=sides, k=sides, seed=seeds, threads=st.integers(1, 8), constant=st.booleans())
def test_gemm_agrees_with_numpy(target, dtype, m, n, k, seed, threads, constant):
    random = np.random.default_rng(seed)
    a, b = draw(random, (m, k), dtype), draw(random, (k, n), dtype)
    c = draw(random, [(), (n,), (1, n), (m, 1), (m, n)][random.integers(5)], dtype)
    alpha, beta = random.choice([1, -0.5, 3], 2).tolist()
    kernlet.set_threads(threads)
    result = kernlet.gemm(a, kernlet.PackedMatrix(b) if constant else b, c, alpha, beta)
    assert_near(result, alpha * wide(a) @ wide(b) + beta * wide(c), dtype, k**0.5)


@pytest.mark.parametrize("dtype", REALS)
@given(shapes=batched_shapes, seed=seeds)
def test_batches_and_vectors_follow_numpys_rules(dtype, shapes, seed):
    random = np.random.default_rng(seed)
    a, b = (draw(random, shape, dtype) for shape in shapes.input_shapes)
    expected = wide(a) @ wide(b)
    assert_near(kernlet.matmul(a, b), expected, dtype, 1)
    assert isinstance(kernlet.matmul(a, b), np.ndarray) == isinstance(expected, np.ndarray)

    c = draw(random, [1 if random.integers(2) else size for size in np.shape(expected)], dtype)
    out = np.empty(np.shape(expected), dtype, "F")
    assert kernlet.gemm(a, b, c, out=out) is out
    assert_near(out, expected + wide(c), dtype, 1)


@pytest.mark.parametrize("a_type", BYTES)
@pytest.mark.parametrize("b_type", BYTES)
@given(m=sides, n=sides, k=sides, batch=st.sampled_from([(), (), (3,)]), seed=seeds)
def test_integer_products_are_exact(target, a_type, b_type, m, n, k, batch, seed):
    random = np.random.default_rng(seed)
    b_batch = batch[: random.integers(2)]
    a, b = draw(random, (*batch, m, k), a_type), draw(random, (*b_batch, k, n), b_type)
    a_zero = draw(random, [(), (m,), (*batch, m, 1)][random.integers(3)], a_type)
    b_zero = draw(random, [(), (n,), (*b_batch, 1, n)][random.integers(3)], b_type)
    expected = (wide(a) - (a_zero[:, None] if a_zero.ndim == 1 else a_zero)) @ (wide(b) - b_zero)
    zeros = [zero if zero.ndim or random.integers(2) else int(zero) for zero in (a_zero, b_zero)]
    result = kernlet.matmul_integer(
        a, b if b_batch or random.integers(2) else kernlet.PackedMatrix(b), *zeros
    )
    assert result.dtype == np.int32
    np.testing.assert_array_equal(result, expected)


def test_integer_extremes(target):
    assert kernlet.matmul_integer(np.uint8([255, 255]), np.int8([127, 127])) == 64770
    a, b = np.full((3, 40000), 255, np.uint8), np.full((40000, 3), -128, np.int8)
    wrapped = a.astype(np.int32) @ (b.astype(np.int32) - 127)
    assert wrapped[0, 0] > 0
    np.testing.assert_array_equal(kernlet.matmul_integer(a, b, 0, 127), wrapped)


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "orders", "path"),
    [
        ((300, 300), (300, 300), "CC", "packed"),
        ((200, 200), (200, 200), "FF", "packed"),
        ((64, 64), (64, 64), "CC", "small"),
        ((64,), (64, 64), "CC", "direct"),
        ((300,), (300, 300), "CC", "gemv"),
        ((300,), (300, 300), "CF", "gemv-t"),
        ((300, 300), (300,), "CC", "gemv"),
        ((32, 300), (300, 300), "CC", "skinny-m"),
        ((32, 300), (300, 300), "CF", "skinny-m-t"),
        ((8, 1, 300), (300, 300), "CC", "skinny-m"),
        ((300, 300), (300, 7), "CC", "skinny-n"),
        ((300, 300), (300, 7), "FC", "skinny-n-t"),
        ((32, 8192), (8192, 32), "CC", "deep"),
        ((12, 128, 64), (12, 64, 128), "CC", "batched"),
        ((5, 0), (0, 5), "CC", "empty"),
    ],
)
def test_each_kind_of_shape_takes_its_path(target, a_shape, b_shape, orders, path):
    kernlet.set_threads(2)
    kernlet.matmul(np.ones(a_shape, np.float32, orders[0]), np.ones(b_shape, np.float32, orders[1]))
    assert kernlet.last_path() == f"gemm/f32/{target}/{path}"


def test_constants_halves_and_bytes_take_their_paths(target):
    square = np.ones((100, 100), np.float32)
    kernlet.matmul(square, kernlet.PackedMatrix(square))
    assert kernlet.last_path() == f"gemm/f32/{target}/prepacked"
    kernlet.matmul(np.ones((16, 256), np.float32), kernlet.PackedMatrix(np.ones((256, 256), np.float32)))
    assert kernlet.last_path() == f"gemm/f32/{target}/prepacked{'-walk' if target == 'avx2' else ''}"
    kernlet.matmul(square.astype(np.float16), square.astype(np.float16))
    assert kernlet.last_path() == f"gemm/f16/{target}/packed"
    kernlet.matmul(square.astype(ml_dtypes.bfloat16), square.astype(ml_dtypes.bfloat16))
    dot_pays = takes_bf16_dot(kernlet.isa_variant())
    assert kernlet.last_path() == f"gemm/bf16/{'avx512-bf16' if dot_pays else target}/packed"
    a, b = square.astype(np.uint8), square.astype(np.int8)
    for rows, right, path in [
        (1, b, "gemv"),
        (2, b, "skinny-m"),
        (3, b, "packed"),
        (1, kernlet.PackedMatrix(b), "prepacked"),
    ]:
        kernlet.matmul_integer(a[:rows], right)
        assert kernlet.last_path() == f"matmul_integer/u8s8/{target}/{path}"


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("shape", [(1, 45, 37), (5, 45, 77), (45, 3, 77), (41, 43, 271), (3, 3, 4099)])
@pytest.mark.parametrize("order", "CF")
def test_nan_and_infinity_reach_the_outputs_that_they_do_in_numpy(target, dtype, shape, order):
    m, n, k = shape
    a, b = np.ones((m, k)), np.ones((k, n), order=order)
    a[-1, -1], b[-1, 0], b[0, 1], b[3, -1], a[0, 3] = np.inf, 0, np.nan, -np.inf, 2
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(1).astype(dtype)
    for right in (b.astype(dtype), kernlet.PackedMatrix(b.astype(dtype))):
        np.testing.assert_array_equal(wide(kernlet.matmul(a.astype(dtype), right)), wide(expected))


def test_denormals_are_kept(target):
    result = kernlet.matmul(np.full((9, 4), 1e-40, np.float32), np.ones((4, 9), np.float32))
    np.testing.assert_array_equal(result, np.float32(1e-40) * 4)


def test_half_types_are_summed_in_f32_which_out_may_keep(target):
    ones = np.ones((3, 70001), np.float16)
    np.testing.assert_array_equal(kernlet.matmul(ones, ones.T, out=np.empty((3, 3), np.float32)), 70001)


@pytest.mark.parametrize("k", [0, 5, 600])
def test_c_is_unread_at_beta_0_unchanged_and_may_be_out(k):
    a, b = np.ones((40, k), np.float32), np.ones((k, 50), np.float32)
    c = np.full((40, 50), np.nan, np.float32)
    np.testing.assert_array_equal(kernlet.gemm(a, b, c, beta=0), k)
    np.testing.assert_array_equal(kernlet.gemm(a, b, c, beta=0, out=c), k)
    np.testing.assert_array_equal(kernlet.gemm(a, b, c, ml_dtypes.bfloat16(2), np.array(3.0)), 5 * k)
    np.testing.assert_array_equal(c, k)
    kernlet.gemm(a, b, c, 2, 3, out=c)
    np.testing.assert_array_equal(c, 5 * k)
    np.testing.assert_array_equal(kernlet.gemm(a, b, 0.5, beta=3), k + 1.5)


def test_blocks_of_one_matrix_may_be_operands_and_output():
    whole = np.random.default_rng(0).integers(-3, 4, (90, 90)).astype(np.float64)
    expected = whole[30:, 30:] - whole[30:, :30] @ whole[:30, 30:]
    kernlet.gemm(whole[30:, :30], whole[:30, 30:], whole[30:, 30:], -1, out=whole[30:, 30:])
    np.testing.assert_array_equal(whole[30:, 30:], expected)


def test_arrays_that_need_converting():
    a = np.arange(6.0).reshape(2, 3)
    unaligned = np.zeros(49, np.uint8)[1:].view(np.float64).reshape(2, 3)
    unaligned[...] = a
    for left in (a.tolist(), unaligned, pickle.loads(pickle.dumps(a)), a.view(np.ma.MaskedArray)):
        np.testing.assert_array_equal(kernlet.matmul(left, a.T), a @ a.T)
    kernlet.matmul(a, 2 * np.eye(3), out=unaligned)
    np.testing.assert_array_equal(unaligned, 2 * a)
    ones = np.ones((2, 2), np.uint8)
    np.testing.assert_array_equal(kernlet.matmul_integer(ones, ones, [0, 3], np.int64(2)), [[-2, -2], [4, 4]])


def test_a_packed_matrix_is_a_copy():
    b = np.ones((3, 4), np.float32)
    packed = kernlet.PackedMatrix(b)
    b[...] = 0
    assert (packed.shape, packed.dtype) == ((3, 4), np.float32)
    np.testing.assert_array_equal(kernlet.matmul(np.ones(3, np.float32), packed), 3)


F = np.ones((4, 4), np.float32)
U = np.ones((4, 4), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernlet.matmul(F, F[:3]), r"a has shape \[4, 4\] and b has shape \[3, 4\]"),
        (lambda: kernlet.matmul(np.ones((2, 1, 1)), np.ones((3, 1, 1))), "axes that broadcast"),
        (lambda: kernlet.matmul(F[0, 0], F), "at least one axis"),
        (lambda: kernlet.matmul(F, wide(F)), "a has type f32 and b has type f64"),
        (lambda: kernlet.matmul(F, kernlet.PackedMatrix(U)), "b has type u8"),
        (lambda: kernlet.matmul(F.astype(np.int64), F), "a has type i64"),
        (lambda: kernlet.matmul(F, F.astype(">f4")), "b has type >f4"),
        (lambda: kernlet.matmul(F, None), "b has type object"),
        (lambda: kernlet.matmul(F.reshape((1,) * 7 + F.shape), F), "9 axes"),
        (lambda: kernlet.matmul(F, F.copy(), out=F), "out overlaps a"),
        (lambda: kernlet.matmul(F.copy(), F, out=F.T), "out overlaps b"),
        (lambda: kernlet.gemm(F.copy(), F.copy(), F[0], out=F), "out partly overlaps c"),
        (lambda: kernlet.matmul(F, F, out=np.empty((4, 3), np.float32)), r"out has shape \[4, 3\]"),
        (lambda: kernlet.matmul(F, F, out=np.empty((4, 4))), "out has type f64"),
        (lambda: kernlet.matmul(F, F, out=np.broadcast_to(F, (4, 4))), "not a writable array"),
        (lambda: kernlet.matmul(wide(F), wide(F), out=F.tolist()), "not a writable array"),
        (lambda: kernlet.gemm(F, F, F[:3]), r"c has shape \[3, 4\]"),
        (lambda: kernlet.gemm(F, F, wide(F)), "c has type f64"),
        (lambda: kernlet.gemm(F, F, alpha="2"), "alpha is '2'"),
        (lambda: kernlet.gemm(F, F, 10**400), "c is out of range"),
        (lambda: kernlet.matmul(kernlet.PackedMatrix(F), F), "only a product's b"),
        (lambda: kernlet.matmul(F, F, out=as_strided(F.copy(), (4, 4), (4, 8))), "a place of its own"),
        (lambda: kernlet.matmul_integer(U, F), "b has type f"),
        (lambda: kernlet.matmul_integer(U, kernlet.PackedMatrix(F), [1]), "b has type f"),
        (lambda: kernlet.matmul_integer(U, U, 256), "a_zero_point is 256; expected integers from 0 to 255"),
        (lambda: kernlet.matmul_integer(U, U, 0, np.int8([-1])), "b_zero_point is"),
        (lambda: kernlet.matmul_integer(U, U, 0.5), "a_zero_point is 0.5"),
        (lambda: kernlet.matmul_integer(U, U, U[:1]), r"a_zero_point has shape \[1, 4\]"),
        (lambda: kernlet.matmul_integer(U, U, out=F), "out has type f"),
        (lambda: kernlet.PackedMatrix(F[0]), r"expected \[K, N\]"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(kernlet.Error, match=message):
        call()


@pytest.mark.parametrize(("m", "n", "k"), [(58, 7, 270), (8, 19, 2981), (6, 6, 4113), (30, 5000, 520)])
def test_threads_change_no_bit_of_a_product_by_columns(m, n, k):
    rng = np.random.default_rng(0)
    a, b = rng.random((m, k)), rng.random((n, k)).T
    products = []
    for threads in (1, 2, 3, 8):
        kernlet.set_threads(threads)
        products.append(kernlet.gemm(a, b, np.ones(n)).tobytes())
    assert len(set(products)) == 1
