"""Speculation, reuse of a prefix and batches: each does less work for the same text."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet
from checkpoints import Checkpoint
from comparisons import TOKENS
from kernlet._speculation import Drafter
from text_models import babbler, reciter, save_with_tokenizer

SAMPLED = {"temperature": 0.9, "top_k": 40, "seed": 3}
TEXT = "abcdefghijklmnopqrstuvwxy"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_with_tokenizer(babbler(), tmp_path_factory.mktemp("babbler"))


@pytest.fixture
def model(folder):
    return kernlet.LanguageModel(folder)


@pytest.fixture(scope="module")
def reciting(tmp_path_factory):
    return kernlet.LanguageModel(save_with_tokenizer(reciter(TEXT), tmp_path_factory.mktemp("reciter")))


def outcome(generation):
    return "".join(generation), generation.ids, generation.finish_reason


@pytest.fixture(scope="module")
def plain(folder):
    return lambda *args, **more: outcome(
        kernlet.LanguageModel(folder).generate(*args, speculate=False, **more)
    )


@pytest.mark.parametrize("options", [{}, SAMPLED])
def test_right_and_wrong_guesses_change_no_token(model, plain, options, monkeypatch):
    expected = plain("Once", 60, **options)
    random = np.random.default_rng(0)

    def draft(drafter, most):
        ahead = expected[1][len(drafter._tokens) - 4 :][: min(most, random.integers(7))]
        return [token if random.random() < 0.7 else 5 for token in ahead]

    monkeypatch.setattr(Drafter, "draft", draft)
    monkeypatch.setattr(Drafter, "record", lambda *_: None)
    generation = model.generate("Once", 60, **options)
    assert outcome(generation) == expected
    assert 10 < generation.guessed_tokens < 50


@pytest.mark.parametrize("options", [{}, {"max_tokens": 17}, {"stop": "pq"}])
def test_a_copy_of_the_prompt_is_guessed_and_ends_where_it_should(reciting, options, monkeypatch):
    record = Drafter.record
    monkeypatch.setattr(Drafter, "record", lambda self, tokens, _: record(self, tokens, 9 + tokens))
    guessing, careful = (reciting.generate(TEXT + "?", speculate=on, **options) for on in (True, False))
    assert outcome(guessing) == outcome(careful)
    assert guessing.guessed_tokens >= 8 and careful.guessed_tokens == 0


def test_guesses_stop_at_the_end_of_the_context(reciting):
    pieces = []
    with pytest.raises(kernlet.Error, match="context is full at 40"):
        pieces.extend(reciting.generate(TEXT + "?", context=40))
    assert "".join(pieces) == TEXT[:15]


def test_drafts_follow_how_often_they_are_right_and_what_they_cost():
    def drafter(following, surcharge):
        made = Drafter(list(range(100)))
        made.record(1, 1.0)
        for _ in range(7):
            made.record(2, 1 + surcharge)
        for token in following:
            made.push(token)
        return made

    assert drafter(range(40), 0.1).draft(99) == list(range(40, 51))
    assert drafter(range(40), 0.1).draft(3) == [40, 41, 42]
    assert drafter(range(40), 1.0).draft(99) == []
    assert drafter([7, 3] * 20, 0.1).draft(5) == [7, 3, 7, 3, 7]
    assert drafter([*range(99, 50, -1), 5], 0.1).draft(99) == []


def test_a_call_reads_only_what_differs_from_the_last(model, plain):
    for prompt, options, reused in [
        ("Once upon", {}, 0),
        ("Once upon", {}, 8),
        ("Once more", {}, 5),
        ("Once more", {"kv": "f32"}, 0),
        ("Once more", {"kv": "f32", "context": 50}, 0),
        ("Once", {"kv": "f32"}, 3),
    ]:
        generation = model.generate(prompt, 20, **options)
        assert outcome(generation) == plain(prompt, 20, **options)
        assert (generation.reused_tokens, generation.prompt_tokens) == (reused, len(prompt) - reused)


def test_a_reply_that_is_dropped_leaves_its_session_and_one_in_use_keeps_it(model, plain):
    next(model.generate("Once upon", 20))
    first, second = model.generate("Once more", 20), model.generate("Once again", 20)
    start = next(first)
    assert outcome(second) == plain("Once again", 20)
    assert start + "".join(first) == plain("Once more", 20)[0]
    assert (first.reused_tokens, second.reused_tokens) == (5, 0)


def test_threads_can_generate_from_one_model(model, plain):
    prompts = [f"Once {number}" for number in range(4)] * 4
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda prompt: outcome(model.generate(prompt, 10)), prompts))
    assert found == [plain(prompt, 10) for prompt in prompts]


@pytest.mark.parametrize("options", [{}, SAMPLED | {"stop": ["a", "Q"]}, {"max_tokens": 0}])
def test_a_list_of_prompts_gives_what_each_gives_alone(model, plain, options):
    prompts = [[{"role": "user", "content": "Go."}], *("Once" * count for count in range(1, 20))]
    options = {"max_tokens": 12} | options
    replies = model.generate(prompts, **options)
    assert [outcome(reply) for reply in reversed(replies)] == [plain(p, **options) for p in reversed(prompts)]


def test_prompts_share_their_steps_and_keep_their_errors(model, plain):
    short, long, _ = replies = model.generate(
        ["Once", "Once upon a time", "a", "b", "c", "d"], 10, context=20
    )[:3]
    expected = plain("Once", 10)
    assert outcome(short) == expected
    assert kernlet.last_path().endswith("/tiled")
    assert [len(reply.ids) for reply in replies] == [10, 5, 10]
    with pytest.raises(kernlet.Error, match="context is full"):
        list(long)


@pytest.mark.parametrize(
    ("bad", "words"), [(["Hi"], "expected messages"), ("a " * 600, "do not fit"), (None, "a string")]
)
def test_a_bad_prompt_in_a_list_is_named_by_its_place(model, bad, words):
    with pytest.raises(kernlet.Error, match=f"prompt 1: .*{words}"):
        model.generate(["Once", bad, "a"])


def test_sessions_step_together_with_the_bits_of_each_alone(tmp_path):
    model = kernlet.LanguageModel(Checkpoint.random("olmoe").save(tmp_path), "q8_0")
    sessions = [model.session() for _ in range(3)]
    for length, session in enumerate(sessions, 1):
        session.feed(TOKENS[:length])
    expected = model.session().feed(TOKENS[:4], all_logits=True)[1:]
    assert_array_equal(model.step(sessions, TOKENS[1:4]), expected)


def test_a_wrong_step_is_named_and_changes_no_session(model, folder):
    first, second, full = model.session(), model.session(), model.session(1)
    full.feed([1])
    for sessions, ids, words in [
        ([], [], "list of sessions"),
        ([first, None], [1, 2], "list of sessions"),
        ([first, first], [1, 2], "twice"),
        ([first, second], [1], "1 ids"),
        ([first, second], [1, 999], "999"),
        ([first, full], [1, 2], "step: session 1's context is full"),
        ([first, kernlet.LanguageModel(folder).session()], [1, 2], "session 1 is not"),
    ]:
        with pytest.raises(kernlet.Error, match=words):
            model.step(sessions, ids)
    assert (first.position, second.position) == (0, 0)
