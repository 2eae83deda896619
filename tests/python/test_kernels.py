"""Linear, RoPE and the KV cache, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlet
from checkpoints import LLAMA3_SCALING
from comparisons import gaussian, relative_error
from cpu import takes_bf16_dot

TYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
# A half result is off by up to half a unit in its last place.
TOLERANCES = {"f32": 1e-6, "f16": 2.0**-11, "bf16": 2.0**-8}


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("kind", TYPES)
@given(tokens=st.integers(1, 30), rows=st.integers(4, 70), columns=st.integers(1, 300))
def test_linear_with_float_weights(kind, tokens, rows, columns, target):
    x, matrix, bias = gaussian(2, tokens, columns), gaussian(rows, columns), gaussian(rows)
    stored = matrix.astype(TYPES[kind])
    result = kernlet.linear(x, kernlet.Weights(stored), bias)
    assert kernlet.last_path() == f"linear/{kind}/{target}/{'stream' if 2 * tokens <= 4 else 'tiled'}"
    assert relative_error(result, x.astype(np.float64) @ stored.astype(np.float64).T + bias) < 1e-5
    np.testing.assert_array_equal(kernlet.linear(x, kernlet.Weights(matrix, kind), bias), result)
    fast = kernlet.linear(x, kernlet.Weights(stored), bias, "fast")
    on_dot = kind == "bf16" and takes_bf16_dot(kernlet.isa_variant())
    assert ("/avx512-bf16/" in kernlet.last_path()) == on_dot
    if on_dot:
        rounded = x.astype(ml_dtypes.bfloat16).astype(np.float64)
        assert relative_error(fast, rounded @ stored.astype(np.float64).T + bias) < 1e-5
    else:
        np.testing.assert_array_equal(fast, result)


@pytest.mark.parametrize("kind", ["f16", "bf16"])
def test_a_large_half_product_stays_on_the_tuned_path_under_the_avx2_ceiling(kind):
    if "avx2-base" not in kernlet.available_isas():
        pytest.skip("this CPU has no AVX2")
    kernlet.set_max_isa("avx2-base")
    x = gaussian(1000, 1000).astype(TYPES[kind])
    result = kernlet.linear(x, kernlet.Weights(x))
    assert kernlet.last_path() == f"linear/{kind}/avx2/tiled"
    assert relative_error(result, x.astype(np.float32) @ x.astype(np.float32).T) < TOLERANCES[kind]


@pytest.mark.parametrize("pairing", ["halves", "interleaved"])
def test_rope_is_a_complex_rotation(pairing, base_target):
    x, position = gaussian(5, 3, 24), 100_000
    frequencies = 1e4 ** (-np.arange(12) / 12)
    np.testing.assert_allclose(kernlet.rope_frequencies(24), frequencies, rtol=1e-14)
    real, imaginary = (
        (slice(12), slice(12, 24)) if pairing == "halves" else (slice(0, 24, 2), slice(1, 24, 2))
    )
    angles = (position + np.arange(5))[:, None, None] * frequencies
    turned = (x[..., real] + 1j * x[..., imaginary]) * np.exp(1j * angles)
    expected = np.empty(x.shape)
    expected[..., real], expected[..., imaginary] = turned.real, turned.imag
    assert relative_error(kernlet.rope(x, frequencies, position, pairing=pairing), expected) < 1e-6
    assert kernlet.last_path().startswith(f"rope/f32/{base_target}")


def test_rope_scalings():
    plain = kernlet.rope_frequencies(64)
    np.testing.assert_allclose(kernlet.rope_frequencies(64, 1e4, {"type": "linear", "factor": 4}), plain / 4)
    divisors = plain / kernlet.rope_frequencies(64, 1e4, LLAMA3_SCALING)
    assert (divisors[0], divisors[-1]) == (1, 8)
    with pytest.raises(kernlet.Error, match="yarn"):
        kernlet.rope_frequencies(64, 1e4, {"rope_type": "yarn", "factor": 4})


@pytest.mark.parametrize(("kv", "tolerance"), [("f32", 1e-5), ("f16", 1e-3), ("int8", 2e-2)])
@pytest.mark.parametrize(
    ("tokens", "window", "threads", "path"),
    [(40, None, 2, "prefill"), (40, 150, 2, "prefill"), (1, None, 1, "decode"), (1, 500, 3, "decode-split")],
)
def test_cached_attention(kv, tolerance, tokens, window, threads, path, base_target):
    length = 700
    q, k, v = gaussian(tokens, 6, 40), gaussian(length, 2, 40), gaussian(length, 2, 40, seed=1)
    cache = kernlet.KvCache(2, 40, 800, kv)
    cache.append(v[:300], k[:300])
    cache.rewind(0)
    cache.append(k, v)
    assert cache.length == length
    kernlet.set_threads(threads)
    result = kernlet.cached_attention(q, cache, window=window)
    if kernlet.available_isas()[-1].startswith("neon") and path == "prefill" and kv != "f32":
        path = "prefill-widened"
    assert kernlet.last_path() == f"cached_attention/{kv}/{base_target}/{path}"

    age = np.arange(length - tokens, length)[:, None] - np.arange(length)
    scores = np.einsum("qhd,khd->hqk", q.astype(np.float64), k.repeat(3, axis=1)) / 40**0.5
    weights = softmax(np.where((age >= 0) & (age < (window or length)), scores, -np.inf))
    assert relative_error(result, np.einsum("hqk,khd->qhd", weights, v.repeat(3, axis=1))) < tolerance
