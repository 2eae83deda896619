"""A model with a tokenizer and a long context, for the modules that define none of their own."""

import pytest

import kernlet
from text_models import babbler, save_with_tokenizer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_with_tokenizer(babbler(max_position_embeddings=10**6), tmp_path_factory.mktemp("babbler"))


@pytest.fixture(scope="module")
def model(folder):
    return kernlet.LanguageModel(folder)
