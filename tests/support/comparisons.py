"""What many tests compare results with."""

import os
from pathlib import Path

import numpy as np
import pytest

import kernlet

TOKENS = np.random.default_rng(1).integers(0, 256, 150)


def relative_error(result, expected):
    result, expected = np.asarray(result, np.float64), np.asarray(expected, np.float64)
    assert result.shape == expected.shape
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


def gaussian(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def logits_of(source, ids=TOKENS, **options):
    return kernlet.LanguageModel(source, **options).session(kv="f32").feed(ids, all_logits=True)


def public_vocabulary(name):
    """llama.cpp's vocabulary file of that name, its test texts, and their ids."""
    if not (folder := os.environ.get("KERNLET_VOCAB_DIR")):
        pytest.skip("KERNLET_VOCAB_DIR does not name a folder of llama.cpp's vocabulary tests")
    path = Path(folder, f"ggml-vocab-{name}.gguf")
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    ids = [list(map(int, line.split())) for line in Path(f"{path}.out").read_text().splitlines()]
    assert len(texts) == len(ids) > 40
    return path, texts, ids
