import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlet
from checkpoints import GgufFile
from comparisons import public_vocabulary
from kernlet._tokenizer import TextStream
from text_models import END, GGUF_VOCABULARY, babbler, save_with_tokenizer

MESSAGES = [{"role": "user", "content": "{{ 1 + 1 }}"}]


def from_metadata(tmp_path, changes):
    metadata = {key: value for key, value in (GGUF_VOCABULARY | changes).items() if value is not None}
    return kernlet.Tokenizer(GgufFile("llama", metadata).save(tmp_path / "vocabulary.gguf"))


@pytest.mark.parametrize(("name", "start"), [("gpt-2", []), ("llama-spm", [1])])
def test_public_cases(name, start):
    path, texts, ids = public_vocabulary(name)
    tokenizer = kernlet.Tokenizer(path)
    for text, expected in zip(texts, ids, strict=True):
        assert tokenizer.encode(text, add_special_tokens=False) == expected
        assert tokenizer.encode(text) == start + expected
        assert tokenizer.decode(start + expected) == text
        for continues_text in (False, True):
            stream = TextStream(tokenizer, continues_text)
            space = " " * bool(continues_text and start and text)
            assert "".join(map(stream.push, expected)) + stream.flush() == space + text


@pytest.fixture(scope="module")
def both_kinds(tmp_path_factory):
    folder = save_with_tokenizer(babbler(), tmp_path_factory.mktemp("model"))
    return kernlet.Tokenizer(folder), from_metadata(folder, {})


@given(st.text())
def test_any_text_comes_back(both_kinds, text):
    from_folder, from_gguf = both_kinds
    assert from_gguf.encode(text) == from_folder.encode(text)
    assert from_gguf.decode(from_gguf.encode(text)) == text


def test_templates_and_special_tokens(both_kinds):
    for tokenizer in both_kinds:
        expected = "<|im_start|>user\n{{ 1 + 1 }}<|im_end|>\n<|im_start|>assistant\n"
        assert tokenizer.apply_chat_template(MESSAGES) == expected
        assert tokenizer.stop_ids == set(tokenizer.encode(END))
        assert tokenizer.decode(tokenizer.encode(f"a{END}")) == "a"
        assert tokenizer.decode(tokenizer.encode(f"a{END}"), skip_special_tokens=False) == f"a{END}"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"tokenizer.ggml.pre": "deepseek-coder"}, "splitter .*'deepseek-coder'; expected one of .*tekken"),
        ({"tokenizer.ggml.pre": None}, "splitter .*is missing"),
        ({"tokenizer.ggml.model": "bert"}, "'bert'"),
        ({"tokenizer.ggml.merges": ["a b"]}, "merges"),
        ({"tokenizer.ggml.tokens": None}, "tokens is missing"),
        ({"tokenizer.ggml.token_type": [1]}, "token_type"),
        ({"tokenizer.ggml.eos_token_id": 999}, "eos_token_id is 999"),
    ],
)
def test_an_unsupported_or_inconsistent_vocabulary_is_refused(changes, words, tmp_path):
    with pytest.raises(kernlet.Error, match=f"vocabulary.gguf.*{words}"):
        from_metadata(tmp_path, changes)


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (None, "no chat template"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% for %}", "chat template failed"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_template_that_fails_says_why(template, words, tmp_path):
    with pytest.raises(kernlet.Error, match=words):
        from_metadata(tmp_path, {"tokenizer.chat_template": template}).apply_chat_template(MESSAGES)


def test_a_saved_truncation_does_not_cut_a_prompt(tmp_path):
    path = save_with_tokenizer(babbler(), tmp_path) / "tokenizer.json"
    truncation = {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0}
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"truncation": truncation}), "utf-8-sig")
    assert len(kernlet.Tokenizer(path).encode("abcdefgh")) == 8


def test_wrong_arguments_are_named(both_kinds):
    tokenizer = both_kinds[1]
    for call, words in [
        (lambda: tokenizer.decode([259]), "259 is out of range"),
        (lambda: tokenizer.encode("\ud800"), "valid Unicode"),
        (lambda: tokenizer.encode(None), "expected a string"),
        (lambda: tokenizer.apply_chat_template([{"role": "user", "content": object()}]), "not plain data"),
        (lambda: tokenizer.apply_chat_template(["hello"]), "expected messages"),
        (lambda: tokenizer.apply_chat_template([{"role": "user", "text": "Hi"}]), "expected messages"),
    ]:
        with pytest.raises(kernlet.Error, match=words):
            call()
