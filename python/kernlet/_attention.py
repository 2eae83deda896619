"""Attention. For RoPE and the KV cache, arrays are [tokens, heads, dim]."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from kernlet import _core
from kernlet._arguments import (
    Array,
    Tensor,
    as_array,
    choice,
    fill,
    floats,
    format_name,
    native,
    optional_real,
    optional_whole,
    real,
    whole,
)
from kernlet._core import Error

_SCALING_KEYS = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
_MAX_DIM = 1024


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    causal_offset: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    window: int | None = None,
    *,
    lengths: Tensor | None = None,
    out: Tensor | None = None,
) -> Array:
    """softmax(scale * q @ k.T + mask) @ v, for arrays of [batch, heads, tokens, dim].

    `k` and `v` may have fewer heads, each shared by a run of the queries'. A boolean `mask` is True where a
    key is seen, and a float one is added. With `causal`, query i sees the keys up to i + causal_offset; by
    default the last query lines up with the last valid key. `window` counts the keys seen, the query's own
    included, and implies `causal`. `lengths` gives each sequence's number of valid keys. A `softcap` turns a
    score into softcap * tanh(score / softcap). A query that sees no key gives zeros.
    """
    return _core.attention(q, k, v, mask, bool(causal), causal_offset, scale, softcap, window, lengths, out)


def rope_frequencies(dim: int, theta: float = 10000.0, scaling: Mapping[str, Any] | None = None) -> Array:
    """The angle per position of each of a head's dim / 2 pairs, as float64.

    `scaling` is a Hugging Face `rope_scaling` entry whose "rope_type" is "linear" or "llama3".
    """
    if not 0 < whole("rope_frequencies", "dim", dim) <= _MAX_DIM or dim % 2:
        raise Error(f"rope_frequencies: dim is {dim}; expected an even number from 2 to {_MAX_DIM}")
    if not isinstance(scaling, Mapping | None):
        raise Error(f"rope_frequencies: scaling is {scaling!r:.60}; expected a dict with a 'rope_type'")
    given = dict(scaling or {})
    kind = given.pop("rope_type", given.pop("type", "default"))
    member = choice("rope_frequencies", "rope_type", kind, _core.RopeScaling)
    needed = {"default": (), "linear": _SCALING_KEYS[:1], "llama3": _SCALING_KEYS}[kind]
    if set(given) != set(needed):
        raise Error(f"rope_frequencies: {kind} scaling has {sorted(given)}; expected {sorted(needed)}")
    frequencies = np.empty(dim // 2)
    factors = (real("rope_frequencies", key, given.get(key, 1)) for key in _SCALING_KEYS)
    _core.rope_frequencies(real("rope_frequencies", "theta", theta), member, *factors, frequencies)
    return frequencies


def rope(
    x: Tensor, frequencies: Tensor, position: int = 0, *, pairing: str = "halves", out: Tensor | None = None
) -> Array:
    """Rotates x, whose first token is at `position`.

    `pairing` is "halves" (i with i + dim / 2) or "interleaved" (2i with 2i + 1).
    """
    return rotate(_core.rope, x, frequencies, position, pairing, out)


def rotate(
    compiled: Any, x: Tensor, frequencies: Tensor, position: int, pairing: str, out: Tensor | None
) -> Array:
    array = floats("rope", "x", x)
    angles = np.ascontiguousarray(as_array("rope", "frequencies", frequencies), np.float64).reshape(-1)
    kernel = partial(
        compiled,
        whole("rope", "position", position),
        angles,
        choice("rope", "pairing", pairing, _core.RopePairing),
    )
    return fill("rope", kernel, [array], array.shape, array.dtype, out)


class KvCache:
    """The keys and values of one sequence of up to `capacity` tokens, in "f32", "f16" or "int8"."""

    def __init__(self, heads: int, head_dim: int, capacity: int, kv: str = "f16") -> None:
        self._cache = _core.KvCache(
            *(whole("KvCache", "a size", size) for size in (heads, head_dim, capacity)),
            format_name("KvCache", "kv", kv),
        )

    @property
    def length(self) -> int:
        """How many tokens it holds."""
        return int(self._cache.length)

    def append(self, keys: Tensor, values: Tensor) -> None:
        """Adds tokens. Both are [tokens, heads, head_dim]."""
        self._cache.append(
            native(floats("KvCache.append", "keys", keys)), native(floats("KvCache.append", "values", values))
        )

    def rewind(self, length: int) -> None:
        """Keeps the first `length` tokens."""
        self._cache.rewind(whole("rewind", "length", length))


def cached_attention(
    q: Tensor,
    cache: KvCache,
    *,
    scale: float | None = None,
    window: int | None = None,
    out: Tensor | None = None,
) -> Array:
    """Causal attention for the last tokens appended to `cache`.

    Consecutive query heads share a key head. `scale` is 1 / sqrt(dim) by default, and `window` counts
    the keys that a query sees, its own included.
    """
    if not isinstance(cache, KvCache):
        raise Error(f"cached_attention: cache is a {type(cache).__name__}; expected a kernlet.KvCache")
    queries = floats("cached_attention", "q", q)
    kernel = partial(
        _core.cached_attention,
        cache._cache,
        optional_real("cached_attention", "scale", scale),
        optional_whole("cached_attention", "window", window),
    )
    return fill("cached_attention", kernel, [queries], queries.shape, queries.dtype, out)
