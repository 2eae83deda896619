"""Loading and running models. tests/oracles compares their logits with other programs'."""

from concurrent.futures import ThreadPoolExecutor

import gguf
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet
from checkpoints import CONFIGS, Checkpoint, stack_experts
from command import run_example
from comparisons import TOKENS, logits_of, relative_error
from cpu import takes_bf16_dot, tiled_blocks_path
from kernlet.bench.workloads.random_models import Shape, write_model
from mambas import small_mamba


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Checkpoint.random("llama").save(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def model(folder):
    return kernlet.LanguageModel(folder)


@pytest.mark.parametrize("family", CONFIGS)
def test_both_kinds_of_file_give_one_model(family, tmp_path):
    checkpoint = Checkpoint.random(family)
    from_gguf = logits_of(checkpoint.as_gguf().save(tmp_path / "model.gguf"))
    assert relative_error(from_gguf, logits_of(checkpoint.save(tmp_path))) < 1e-5


@pytest.mark.parametrize("family", ["llama", "olmoe", "mamba"])
def test_fast_precision_reaches_the_bf16_dot_and_keeps_its_bits_in_any_batch(family, tmp_path, target):
    # Every token takes every expert, so that rounding cannot change which.
    changes = {"num_experts_per_tok": CONFIGS["olmoe"]["num_experts"]} if family == "olmoe" else {}
    source = (small_mamba() if family == "mamba" else Checkpoint.random(family, **changes)).save(tmp_path)
    exact = kernlet.LanguageModel(source, "bf16").session().feed(TOKENS[:20], True)
    session = kernlet.LanguageModel(source, "bf16", "fast").session()
    fast = session.feed(TOKENS[:20], True)
    on_dot = takes_bf16_dot(kernlet.isa_variant())
    assert kernlet.last_path() == f"linear/bf16/{'avx512-bf16' if on_dot else target}/tiled"
    assert (fast != exact).any() == on_dot
    assert relative_error(fast, exact) < 2e-2
    session.reset()
    assert_array_equal([session.feed([token]) for token in TOKENS[:20]], fast)


def test_every_way_to_store_experts_gives_the_same_bits(tmp_path):
    checkpoint = Checkpoint.random("olmoe")
    expected, file = logits_of(checkpoint.save(tmp_path / "single")), checkpoint.as_gguf()
    stacked = checkpoint.tensors = stack_experts(checkpoint.tensors)
    for layer in (0, 1):
        prefix = f"model.layers.{layer}.mlp.experts"
        gate, up, down = (stacked.pop(f"{prefix}.{part}_proj.weight") for part in ("gate", "up", "down"))
        stacked |= {f"{prefix}.gate_up_proj": np.concatenate([gate, up], 1), f"{prefix}.down_proj": down}
    assert_array_equal(logits_of(checkpoint.save(tmp_path / "stacked")), expected)

    gate, up = (file.tensors.pop(f"blk.0.ffn_{part}_exps.weight") for part in ("gate", "up"))
    file.tensors["blk.0.ffn_gate_up_exps.weight"] = np.concatenate([gate, up], 1)
    for part in ("gate", "up", "down"):
        each = enumerate(file.tensors.pop(f"blk.1.ffn_{part}_exps.weight"))
        file.tensors |= {f"blk.1.ffn_{part}.{number}.weight": matrix for number, matrix in each}
    assert_array_equal(logits_of(file.save(tmp_path / "model.gguf")), expected)


def test_a_damaged_router_gives_nan(tmp_path):
    checkpoint = Checkpoint.random("mixtral")
    checkpoint.tensors["model.layers.1.block_sparse_moe.gate.weight"][3, 0] = np.nan
    assert np.isnan(logits_of(checkpoint.save(tmp_path))).all()


def test_shards_and_parts_give_the_same_bits_as_one_file(tmp_path, folder):
    checkpoint = Checkpoint.random("llama")
    assert_array_equal(logits_of(checkpoint.save(tmp_path / "a földer", shards=3)), logits_of(folder))

    file = checkpoint.as_gguf()
    expected = logits_of(file.save(tmp_path / "whole.gguf"))
    file.save(tmp_path / "split.gguf", split_max_tensors=8)
    parts = sorted(tmp_path.glob("split-*"))
    assert len(parts) == 3
    for part in parts:
        assert_array_equal(logits_of(part), expected)
    parts[2].unlink()
    with pytest.raises(kernlet.Error, match=parts[2].name):
        logits_of(parts[0])

    file.metadata["general.alignment"] = 256
    assert_array_equal(logits_of(file.save(tmp_path / "aligned.gguf")), expected)


@pytest.mark.parametrize(("format", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_half_weights_are_kept_and_lose_nothing(format, dtype, tmp_path):
    checkpoint = Checkpoint.random("gpt2")
    checkpoint.tensors = {name: tensor.astype(dtype) for name, tensor in checkpoint.tensors.items()}
    stored = logits_of(checkpoint.save(tmp_path))
    assert kernlet.last_path().startswith(f"linear/{format}/")
    assert_array_equal(stored, logits_of(tmp_path, weights="f32"))


@pytest.mark.parametrize("format", ["q8_0", "q4_0"])
def test_quantizing_at_load_is_quantizing_the_file(format, tmp_path):
    file = Checkpoint.random("qwen2").as_gguf()
    at_load = logits_of(file.save(tmp_path / "f32.gguf"), weights=format)
    for name, tensor in file.tensors.items():
        kind = gguf.GGMLQuantizationType[format.upper() if name.startswith("blk") else "Q8_0"]
        file.tensors[name] = (gguf.quantize(tensor, kind), kind) if tensor.ndim == 2 else tensor
    assert_array_equal(at_load, logits_of(file.save(tmp_path / "quantized.gguf")))


@pytest.fixture(scope="module")
def mixed_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("mixed") / "model-Q4_K_M.gguf"
    write_model(path, Shape(576, 3, 1536, 9, 3, 300), "q4_k_m")
    return path


def test_a_q4_k_m_file_with_a_hidden_size_of_576_loads(mixed_file, target):
    formats = {tensor.tensor_type.name for tensor in gguf.GGUFReader(mixed_file).tensors}
    assert formats == {"F32", "Q5_0", "Q8_0", "Q4_K", "Q6_K"}
    quantized = logits_of(mixed_file, TOKENS[:25])
    assert kernlet.last_path() == f"linear/q8_0/{target}/{tiled_blocks_path()}"
    assert relative_error(quantized, logits_of(mixed_file, TOKENS[:25], weights="f32")) < 5e-2


@pytest.mark.parametrize("kv", ["f32", "f16", "int8"])
def test_logits_keep_their_bits_across_threads_batching_and_targets(mixed_file, kv):
    session = kernlet.LanguageModel(mixed_file).session(kv=kv)
    ids = np.tile(TOKENS, 2)
    expected = session.feed(ids, all_logits=True)
    for isa in kernlet.available_isas()[1:] or ["portable"]:
        kernlet.set_max_isa(isa)
        for threads, cuts in [(1, [16, 33]), (2, range(1, 300)), (3, range(3, 300, 7)), (8, [265, 299])]:
            kernlet.set_threads(threads)
            session.reset()
            batches = [session.feed(batch, all_logits=True) for batch in np.split(ids, cuts)]
            assert_array_equal(np.concatenate(batches), expected)


def test_rewinding_forgets(model):
    session = model.session()
    expected = session.feed(TOKENS)
    session.rewind(100)
    session.feed(TOKENS[::-1])
    session.rewind(100)
    assert_array_equal(session.feed(TOKENS[100:]), expected)
    assert (session.position, session.context, expected.shape) == (150, 512, (model.vocab_size,))


def test_hidden_states_come_from_ids_or_embeddings(model):
    tensors = Checkpoint.random("llama").tensors
    states = model.session().hidden(TOKENS)
    assert_array_equal(model.session().hidden(tensors["model.embed_tokens.weight"][TOKENS]), states)
    assert relative_error(states @ tensors["lm_head.weight"].T, model.session().feed(TOKENS, True)) < 1e-5


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda session: session.feed([1, 300]), "300 is out of range; expected 0 to 299"),
        (lambda session: session.feed([-1]), "-1 is out of range"),
        (lambda session: session.feed([2**70]), "expected integers"),
        (lambda session: session.feed([1.5]), "expected integers"),
        (lambda session: session.feed([[1, 2]]), r"shape \[1, 2\]"),
        (lambda session: session.feed([]), "no tokens"),
        (lambda session: session.feed([1] * 503), "context is full"),
        (lambda session: session.hidden(np.ones((2, 63), np.float32)), r"\[2, 63\]"),
        (lambda session: session.rewind(11), "11"),
    ],
)
def test_a_failed_call_leaves_the_session_as_it_was(model, call, words):
    session = model.session()
    session.feed(TOKENS[:10])
    with pytest.raises(kernlet.Error, match=words):
        call(session)
    assert session.position == 10
    assert_array_equal(session.feed(TOKENS[10:]), model.session().feed(TOKENS))


def test_a_long_feed_reports_progress_and_can_be_cancelled_but_not_reentered(mixed_file):
    session = kernlet.LanguageModel(mixed_file).session(context=50_001)
    session.feed([1])

    def cancel(done):
        assert 0 < done < 1
        with pytest.raises(kernlet.Error, match="in use"):
            session.reset()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session.feed([1] * 50_000, progress=cancel)
    assert session.position == 1


def test_sessions_run_side_by_side_and_outlive_their_model(folder, model):
    sessions = [kernlet.LanguageModel(folder).session(), *(model.session() for _ in range(5))]
    with ThreadPoolExecutor(3) as pool:
        for logits in pool.map(lambda session: session.feed(TOKENS), sessions):
            assert_array_equal(logits, model.session().feed(TOKENS))


@pytest.mark.parametrize("example", ["generate", "generate_in_c"])
def test_the_cpp_and_c_examples_give_the_same_tokens(example, folder, model):
    session, ids = model.session(), [5]
    for _ in range(16):
        ids.append(session.feed(ids[-1:]).argmax())
    assert list(map(int, run_example(example, folder, 5).split())) == ids[1:]
