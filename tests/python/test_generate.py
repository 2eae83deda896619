import numpy as np
import pytest

import kernlet
from text_models import GGUF_VOCABULARY, babbler, reciter, save_with_tokenizer

TEXT = "Hi, 日🦙done"
MESSAGES = [{"role": "user", "content": "Go."}]


@pytest.fixture(scope="module", params=["folder", "gguf"])
def reciting(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reciter")
    if request.param == "folder":
        return kernlet.LanguageModel(save_with_tokenizer(reciter(TEXT), folder))
    file = reciter(TEXT).as_gguf()
    file.metadata |= GGUF_VOCABULARY
    return kernlet.LanguageModel(file.save(folder / "model.gguf"))


@pytest.fixture(scope="module")
def babbling(tmp_path_factory):
    return kernlet.LanguageModel(save_with_tokenizer(babbler(), tmp_path_factory.mktemp("babbler")))


def generated_ids(model, prompt="Once", **options):
    generation = model.generate(prompt, 30, **options)
    list(generation)
    return generation.ids


def test_only_whole_characters_are_streamed(reciting):
    generation = reciting.generate(MESSAGES)
    assert list(generation) == list(TEXT)
    assert generation.finish_reason == "stop"


@pytest.mark.parametrize(("max_tokens", "expected"), [(0, ""), (2, "Hi"), (9, "Hi, 日")])
def test_max_tokens_never_leaves_part_of_a_character(reciting, max_tokens, expected):
    generation = reciting.generate("?", max_tokens)
    assert "".join(generation) == expected
    assert (generation.finish_reason, len(generation.ids)) == ("length", max_tokens)


@pytest.mark.parametrize(
    ("stop", "expected"), [("日🦙", "Hi, "), (["done", "i,"], "H"), (["Hi!", "done."], TEXT), ("H", "")]
)
def test_text_ends_before_a_stop_string(reciting, stop, expected):
    assert "".join(reciting.generate("?", stop=stop)) == expected


def test_a_full_context_says_so_after_giving_all_the_text(reciting):
    pieces = []
    with pytest.raises(kernlet.Error, match="context is full"):
        pieces.extend(reciting.generate("?", context=3, stop=", x"))
    assert "".join(pieces) == "Hi,"
    with pytest.raises(kernlet.Error, match="context is full: 600 tokens"):
        reciting.generate("?" * 600)


def test_greedy_text_follows_the_likeliest_tokens_of_the_untemplated_string(babbling):
    session, ids = babbling.session(), []
    for _ in range(30):
        ids.append(session.feed(ids[-1:] or babbling.tokenizer.encode("Once")).argmax())
    assert generated_ids(babbling) == ids
    assert generated_ids(babbling, temperature=1, top_k=1) == ids
    assert generated_ids(babbling, temperature=1, top_p=1e-6) == ids
    templated = babbling.tokenizer.apply_chat_template(MESSAGES)
    assert generated_ids(babbling, MESSAGES) == generated_ids(babbling, templated) != ids


def test_a_seed_repeats_a_sample(babbling):
    def sample(seed):
        return generated_ids(babbling, temperature=0.9, top_k=40, top_p=0.95, seed=seed)

    assert sample(7) == sample(7) != sample(8)
    assert sample(None) != sample(None)


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": -1},
        {"temperature": None},
        {"stop": 5},
        {"kv": np.float16},
        {"top_k": 0},
        {"top_p": 1.5},
        {"max_tokens": -1},
        {"stop": [""]},
        {"seed": 0.5},
    ],
)
def test_a_wrong_option_is_named_before_any_text(babbling, options):
    with pytest.raises(kernlet.Error, match=next(iter(options))):
        babbling.generate("Once", **options)


def test_an_empty_string_follows_the_end_token_but_an_empty_template_is_refused(tmp_path):
    checkpoint = babbler(eos_token_id=7)
    folder = save_with_tokenizer(checkpoint, tmp_path)
    (folder / "tokenizer_config.json").write_text('{"chat_template": ""}')
    model = kernlet.LanguageModel(folder)
    reply = model.generate("", 1)
    list(reply)
    assert reply.ids == [model.session().feed([7]).argmax()]
    with pytest.raises(kernlet.Error, match="made no text"):
        model.generate(MESSAGES)
