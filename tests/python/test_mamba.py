import re
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import kernlet
from command import output_of, run, shown
from comparisons import TOKENS, gaussian, logits_of, relative_error
from kernlet import Error, LanguageModel
from kernlet.bench.workloads.random_heads import flow_tensors, write_mamba_gguf
from mambas import CONFIG, small_mamba
from text_models import save_with_tokenizer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    checkpoint = small_mamba(tie_word_embeddings=False)
    # It never ends a reply, since the end token copies the first.
    checkpoint.tensors["lm_head.weight"][-1] = checkpoint.tensors["lm_head.weight"][0]
    return save_with_tokenizer(checkpoint, tmp_path_factory.mktemp("mamba"))


def scan_inputs(dtype=np.float32):
    arrays = [gaussian(9, 40), abs(gaussian(9, 40, seed=1)) / 5, -abs(gaussian(5, 40))]
    return [array.astype(dtype) for array in (*arrays, gaussian(9, 5), gaussian(9, 5, seed=1), gaussian(40))]


@pytest.mark.parametrize(
    ("dtype", "bound"), [(np.float32, 1e-6), (np.float16, 1e-3), (ml_dtypes.bfloat16, 5e-3)]
)
def test_the_scan_follows_its_definition(dtype, bound, base_target):
    u, delta, a, b, c, d = (array.astype(np.float64) for array in scan_inputs(dtype))
    given = gaussian(5, 40, seed=2)
    state, expected = given.copy(), []
    for token in range(9):
        state = np.exp(delta[token] * a) * state + np.outer(b[token], delta[token] * u[token])
        expected.append(c[token] @ state + d * u[token])
    y, last = kernlet.selective_scan(*scan_inputs(dtype), given)
    assert re.fullmatch(rf"selective_scan/\w+/{base_target}/plain", kernlet.last_path())
    assert y.dtype == dtype and relative_error(y, expected) < bound and relative_error(last, state) < 1e-6
    assert np.array_equal(given, gaussian(5, 40, seed=2))


@pytest.mark.parametrize(
    ("index", "shape", "words"),
    [(0, (40,), "u has shape"), (1, (9, 39), "delta has shape"), (2, (40, 5), "a has shape"),
     (2, (257, 40), "n from 1 to 256"), (3, (9, 6), "b has shape"), (4, (8, 5), "c has shape"),
     (5, (1, 40), "d has shape"), (6, (40, 5), "state has shape")],
)  # fmt: skip
def test_the_scan_names_a_wrong_shape(index, shape, words):
    arguments = [*scan_inputs(), None]
    arguments[index] = gaussian(*shape)
    with pytest.raises(Error, match=words):
        kernlet.selective_scan(*arguments)


def test_gguf_gives_what_the_folder_does(tmp_path):
    write_mamba_gguf(tmp_path / "mamba.gguf", CONFIG)
    expected = logits_of(small_mamba().save(tmp_path / "folder"))
    assert abs(logits_of(tmp_path / "mamba.gguf") - expected).max() < 1e-5


@pytest.mark.parametrize(("weights", "bound"), [("bf16", 0.02), ("int8", 0.05), ("q4_0", 0.4)])
def test_narrow_weights(folder, weights, bound):
    assert 1e-4 < relative_error(logits_of(folder, weights=weights), logits_of(folder)) < bound


def test_hidden_takes_ids_or_embeddings(folder):
    tensors, model = small_mamba(tie_word_embeddings=False).tensors, LanguageModel(folder)
    ids = np.tile(TOKENS, 2)
    states = model.session().hidden(ids)
    assert np.array_equal(model.session().hidden(tensors["backbone.embeddings.weight"][ids]), states)
    assert relative_error(states @ tensors["lm_head.weight"][:-1].T, logits_of(folder, ids)[:, :-1]) < 1e-5


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_a_bad_embedding_leaves_the_state_as_it_was(folder, value):
    model = LanguageModel(folder)
    session, good = model.session(), gaussian(4, model.hidden_size).astype(np.float64)
    session.hidden(good[:2])
    bad = good.copy()
    bad[-1, 5] = value
    with pytest.raises(Error, match="not finite"):
        session.hidden(bad)
    assert np.array_equal(session.hidden(good[2:]), model.session().hidden(good)[2:])


def test_the_embeddings_older_name(tmp_path):
    checkpoint = small_mamba()
    expected = logits_of(checkpoint.save(tmp_path / "newer"))
    checkpoint.tensors["backbone.embedding.weight"] = checkpoint.tensors.pop("backbone.embeddings.weight")
    assert np.array_equal(logits_of(checkpoint.save(tmp_path / "older")), expected)


def test_bench_decodes_at_depth_without_rewinding(tmp_path):
    write_mamba_gguf(tmp_path / "mamba.gguf", CONFIG)
    flags = ["--filter", "@4096", "--threads", 1, "--repeat", 2, "--out", tmp_path]
    assert "decode64@4096/t1" in run("bench", "llm", "--model", tmp_path / "mamba.gguf", *flags)[0]


def test_a_session_has_no_limit_unless_it_is_given_one(folder):
    model = LanguageModel(folder)
    session = model.session()
    session.feed(np.tile(TOKENS, 40))
    for position in (1, 5999, 6001, -1):
        with pytest.raises(Error, match="go back from 6000 only to 0"):
            session.rewind(position)
    with pytest.raises(Error, match="the context is full"):
        model.session(context=5).feed(TOKENS[:6])


def test_the_commands_run_it(folder, tmp_path):
    model = LanguageModel(folder)
    messages, replies = [], ""
    for question in ("Why?", "How?"):
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": "".join(model.generate(messages, 12))})
        replies += messages[-1]["content"] + "\n"
    assert run("run", folder, "-p", "Why?", "-n", 12)[0] == shown(messages[1]["content"]) + "\n"
    assert run("chat", folder, "-n", 12, stdin=b"Why?\nHow?\n/reset\nWhy?\nHow?\n")[0] == 2 * shown(replies)
    (tmp_path / "text").write_text("The quick brown fox. " * 10)
    assert 100 < float(run("perplexity", folder, tmp_path / "text", "--context", 64)[0]) < 2000


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
        (
            {"model_type": "mamba2"},
            "unsupported architecture 'mamba2'; expected one of gemma3_text, gpt2, llama, mamba,",
        ),
        ({"state_size": 8}, "x_proj.weight' has shape [36, 128]; the configuration implies [20, 128]"),
        ({"state_size": 257}, "state_size is 257"),
        ({"use_bias": True}, "'backbone.layers.0.mixer.in_proj.bias' is missing"),
        ({"num_hidden_layers": 2}, "unsupported tensor 'backbone.layers.2."),
    ],
)
def test_bad_configurations(changes, words, tmp_path):
    checkpoint = small_mamba()
    checkpoint.config |= changes
    with pytest.raises(Error, match=re.escape(words)):
        LanguageModel(checkpoint.save(tmp_path))


def test_the_example_feeds_a_flow_head_from_the_same_file(tmp_path):
    checkpoint = small_mamba()
    checkpoint.tensors |= flow_tensors(action=7, condition=64, hidden=32, time=16, layers=1)
    example = Path(__file__).parents[2] / "examples" / "mamba_flow.py"
    lines = output_of(sys.executable, example, checkpoint.save(tmp_path)).splitlines()
    assert len(set(lines)) == 5 and all(len(line.split()) == 7 for line in lines)
