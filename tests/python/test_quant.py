"""The block formats, against the gguf package."""

import gguf
import numpy as np
import pytest

import kernlet
from comparisons import gaussian, relative_error
from cpu import tiled_blocks_path
from kernlet._host import proc_field
from kernlet.bench.workloads.random_blocks import BLOCK_FORMATS, random_rows

ROWS, COLUMNS = 37, 768


def ggml_type(format):
    return gguf.GGMLQuantizationType[format.upper()]


def random_matrix(format):
    blocks = random_rows(np.random.default_rng(0), format, ROWS, COLUMNS, 0.02)
    return blocks, gguf.dequantize(blocks, ggml_type(format))


def q8_k_values(blocks):
    """The gguf package has no Q8_K: a block is an f32 scale, 256 codes and 16 sums."""
    parts = blocks.reshape(-1).view([("scale", "<f4"), ("codes", "i1", (16, 16)), ("sums", "<i2", 16)])
    np.testing.assert_array_equal(parts["sums"], parts["codes"].sum(axis=-1))
    return (parts["scale"][:, None, None] * parts["codes"]).reshape(-1)


@pytest.mark.parametrize("format", BLOCK_FORMATS)
def test_dequantize_and_embedding_give_ggufs_values(format, target):
    blocks, values = random_matrix(format)
    np.testing.assert_array_equal(kernlet.dequantize(blocks, format), values)
    assert kernlet.last_path() == f"dequantize/{format}/{target}"
    table = kernlet.Weights.from_blocks(blocks.tobytes(), format, (ROWS, COLUMNS))
    np.testing.assert_array_equal(kernlet.embedding([[36, 0], [17, 17]], table), values[[[36, 0], [17, 17]],])


def test_every_scale_of_mxfp4_gives_ggufs_values(target):
    blocks = np.random.default_rng(0).integers(0, 256, (256, 17), np.uint8)
    blocks[:, 0] = np.arange(256)
    with np.errstate(over="ignore"):
        expected = gguf.dequantize(blocks, ggml_type("mxfp4"))
    np.testing.assert_array_equal(kernlet.dequantize(blocks, "mxfp4"), expected)


@pytest.mark.parametrize("format", ["q8_0", "q4_0"])
def test_quantize_gives_ggufs_bytes(format, target):
    x = gaussian(200, 256) * np.logspace(-6, 3, 200, dtype=np.float32)[:, None]
    x[0] = 0
    x[1] = np.arange(256) % 32 - 15.5  # the largest magnitude comes with both signs
    x[2] = np.where(np.arange(256) % 32, np.arange(256) / 2 - 64, 127)  # ties
    np.testing.assert_array_equal(kernlet.quantize(x, format), gguf.quantize(x, ggml_type(format)))
    assert kernlet.last_path() == f"quantize/{format}/{target}"


@pytest.mark.parametrize("format", BLOCK_FORMATS)
def test_vec_dot_is_the_product_of_the_stored_values(format, target):
    blocks, values = random_matrix(format)
    x = gaussian(COLUMNS)
    rounded = kernlet.quantize(x, "q8_k" if format.endswith(("k", "xs")) else "q8_0")
    stored = (
        q8_k_values(rounded) if format.endswith(("k", "xs")) else gguf.dequantize(rounded, ggml_type("q8_0"))
    )
    result = kernlet.vec_dot(blocks, format, rounded)
    assert kernlet.last_path() == f"vec_dot/{format}/{target}"
    assert relative_error(result, values @ stored.astype(np.float64)) < 1e-5
    assert relative_error(result, values @ x) < 2e-2


def one_token_path():
    is_zen_3_or_4 = proc_field("cpuinfo", "cpu family") == "25"
    return "stream-unaided" if is_zen_3_or_4 and "avx512f" in proc_field("cpuinfo", "flags") else "stream"


@pytest.mark.parametrize("format", BLOCK_FORMATS)
@pytest.mark.parametrize(("tokens", "path"), [(1, one_token_path()), (4, "stream"), (33, "tiled")])
def test_linear_is_the_product_with_ggufs_values(format, tokens, path, target):
    blocks, values = random_matrix(format)
    weights = kernlet.Weights.from_blocks(blocks, format, (ROWS, COLUMNS))
    x = gaussian(tokens, COLUMNS)
    assert relative_error(kernlet.linear(x, weights), x @ values.T) < 2e-2
    assert kernlet.last_path() == f"linear/{format}/{target}/{path.replace('tiled', tiled_blocks_path())}"

    # Rounding leaves these alone: whole numbers, with 127 in every block.
    whole = np.clip(np.rint(x * 40), -127, 127)
    whole[:, ::32] = 127
    assert relative_error(kernlet.linear(whole, weights), whole.astype(np.float64) @ values.T) < 1e-5


@pytest.mark.parametrize("format", ["q8_0", "q4_0"])
def test_weights_quantize_as_gguf_does(format):
    matrix = gaussian(COLUMNS, ROWS).T
    expected = gguf.dequantize(gguf.quantize(matrix, ggml_type(format)), ggml_type(format))
    np.testing.assert_array_equal(kernlet.embedding(range(ROWS), kernlet.Weights(matrix, format)), expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: kernlet.quantize(gaussian(33), "q8_0"), "33.*32"),
        (lambda: kernlet.quantize(gaussian(256), "q4_k"), "q4_k"),
        (lambda: kernlet.quantize(gaussian(32) * np.nan, "q8_0"), "NaN"),
        (lambda: kernlet.Weights(gaussian(2, 32) * 1e30, "q4_0"), "too large"),
        (lambda: kernlet.dequantize(bytes(35), "q8_0"), "35 bytes"),
        (lambda: kernlet.dequantize(bytes(34), "iq2_s"), "iq2_s"),
        (lambda: kernlet.vec_dot(bytes(144), "q4_k", bytes(34)), "q8_k"),
        (lambda: kernlet.vec_dot(bytes(18), "q4_0", bytes(68)), "64 activations"),
        (lambda: kernlet.Weights.from_blocks(bytes(34), "q8_0", (2, 32)), "34 bytes"),
        (lambda: kernlet.Weights.from_blocks(np.zeros((32, 68), np.uint8), "q8_0", (64, 32)), "32 rows"),
        (lambda: kernlet.Weights.from_blocks(bytes(34), "q8_0", (2**40, 2**40)), "1099511627776"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(kernlet.Error, match=words):
        call()
