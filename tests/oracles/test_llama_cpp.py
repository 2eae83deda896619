import gguf
import pytest

import kernlet
import llama_cpp_oracle as llama_cpp
from checkpoints import CONFIGS, Checkpoint, GgufFile
from comparisons import TOKENS, logits_of, public_vocabulary, relative_error
from kernlet._gguf_vocabulary import SPLITTERS
from kernlet.bench import suite
from kernlet.bench.peers.llama_cpp import LlamaSession
from kernlet.bench.processes import Processes
from kernlet.bench.runner import Runner
from kernlet.bench.workloads.random_models import Shape, matrices, write_model


# llama.cpp has no sliding window for this architecture; test_transformers.py covers it.
@pytest.mark.parametrize("family", [name for name in CONFIGS if name != "mistral-window"])
def test_every_family_from_an_f32_file(family, tmp_path):
    path = Checkpoint.random(family).as_gguf().save(tmp_path / "model.gguf")
    assert abs(logits_of(path) - llama_cpp.logits(path, TOKENS)).max() < 1e-2


@pytest.mark.parametrize("file_type", ["q8_0", "q4_0", "q5_0", "q5_1", "q4_k_m", "q5_k_m", "q6_k", "bf16"])
def test_files_that_llama_cpp_quantized(file_type, tmp_path):
    source = Checkpoint.random("qwen3", hidden_size=256, intermediate_size=544, head_dim=64).as_gguf()
    path = llama_cpp.quantize(source.save(tmp_path / "f32.gguf"), tmp_path / "model.gguf", file_type)
    # Each rounds its activations in its own way, so both are held to the file's exact values.
    exact = logits_of(path, weights="f32")
    peers_error = relative_error(llama_cpp.logits(path, TOKENS), exact)
    assert peers_error < 0.05
    assert relative_error(logits_of(path), exact) < 1.1 * peers_error


@pytest.mark.parametrize(
    ("family", "file_type", "format"),
    [
        ("qwen3", "q4_1", "q4_1"),
        ("qwen3", "q2_k", "q2_k"),
        ("gemma3", "q3_k_m", "q3_k"),
        ("qwen3", "iq4_nl", "iq4_nl"),
        ("qwen3", "iq4_xs", "iq4_xs"),
        ("qwen3-moe", "mxfp4_moe", "mxfp4"),
    ],
)
def test_the_other_formats_that_llama_cpp_makes(family, file_type, format, tmp_path):
    # Every token takes every expert, so that rounding cannot change which.
    changes = {"num_experts_per_tok": 6, "moe_intermediate_size": 64} if "moe" in family else {}
    source = Checkpoint.random(family, hidden_size=256, intermediate_size=512, **changes).as_gguf()
    path = llama_cpp.quantize(source.save(tmp_path / "f32.gguf"), tmp_path / "model.gguf", file_type)
    assert format in {tensor.tensor_type.name.lower() for tensor in gguf.GGUFReader(path).tensors}
    exact = logits_of(path, weights="f32")
    peers_error = relative_error(llama_cpp.logits(path, TOKENS), exact)
    assert peers_error < 0.05
    assert relative_error(logits_of(path), exact) < 1.1 * peers_error


@pytest.fixture(scope="module")
def gpt2_vocabulary():
    path, texts, _ = public_vocabulary("gpt-2")
    return GgufFile.metadata_of(path), texts


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_every_splitter(splitter, gpt2_vocabulary, tmp_path):
    original, texts = gpt2_vocabulary
    renamed = GgufFile(original.architecture, original.metadata | {"tokenizer.ggml.pre": splitter})
    path = renamed.save(tmp_path / "vocabulary.gguf")
    texts = [*texts, "HELLO'S iPhone XMLParser, a/b/\n/c 1234567 <|endoftext|> end  \r\n\t"]
    assert list(map(kernlet.Tokenizer(path).encode, texts)) == llama_cpp.token_ids(path, texts)


def test_sentencepiece_around_special_tokens():
    path, texts, _ = public_vocabulary("llama-spm")
    texts = [*texts, "<s>[INST] Hi [/INST] Hello</s> <s>again", "a</s>"]
    assert list(map(kernlet.Tokenizer(path).encode, texts)) == llama_cpp.token_ids(path, texts)


@pytest.mark.parametrize("file_type", ["q4_0", "q4_k_m", "q8_0"])
@pytest.mark.parametrize(
    "shape",
    [
        Shape(96, 30, 256, 3, 1, 64),
        Shape(256, 16, 256, 4, 1, 64),
        Shape(256, 32, 256, 4, 1, 64, False),
        Shape(256, 16, 256, 4, 4, 64, False, 4, 2),
    ],
)
def test_benchmark_models_have_llama_quantizes_mix_of_formats(file_type, shape, tmp_path):
    write_model(tmp_path / "bf16.gguf", shape, "bf16")
    path = llama_cpp.quantize(tmp_path / "bf16.gguf", tmp_path / "model.gguf", file_type)
    theirs = {tensor.name: tensor.tensor_type.name.lower() for tensor in gguf.GGUFReader(path).tensors}
    ours = {name: format for name, (format, _, _) in matrices(shape, file_type).items()}
    assert ours == {name: format for name, format in theirs.items() if "norm" not in name}


def test_the_quant_suite_reaches_ggml(tmp_path):
    case = next(case for case in suite.load("quant", [1]).cases if case.name == "quant/q4_k/4x4096x4096/t1")
    (result,) = Runner(Processes(None, tmp_path), {}).measure([case], suite.Sampling(0, 1, 0))
    assert 0 <= result["results"]["ggml"]["output_error"] < case.tolerance
    assert result["path"].startswith("linear/q4_k/")


@pytest.mark.parametrize("flash", [False, True])
def test_the_benchmark_restores_the_state_that_llama_cpp_would_reach(flash, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path, ids = (
        str(Checkpoint.random("llama").as_gguf().save(tmp_path / "model.gguf")),
        TOKENS.astype("int32"),
    )
    fed, saving, restoring = (LlamaSession(path, 256, 1, flash) for _ in range(3))
    fed.feed(ids[:100])
    expected = fed.feed(ids[100:101])
    saving.fill(ids[:100], "model", 2)
    with monkeypatch.context() as patched:
        patched.delattr(LlamaSession, "feed")
        restoring.fill(ids[:100], "model", 2)
    for session in (saving, restoring):
        assert (session.feed(ids[100:101]) == expected).all()
