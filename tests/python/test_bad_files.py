"""Damaged files and unsupported features are refused by name."""

import json
import struct

import gguf
import numpy as np
import pytest

import kernlet
from checkpoints import Checkpoint
from comparisons import logits_of
from kernlet.bench.workloads.random_blocks import BLOCK_FORMATS

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def refused(source, words, **options):
    with pytest.raises(kernlet.Error, match=words):
        kernlet.LanguageModel(source, **options)


def overwrite(after, offset, layout, value):
    """Replaces the number that lies `offset` bytes past a text in the file."""

    def damage(data):
        changed = bytearray(data)
        struct.pack_into(layout, changed, data.index(after) + len(after) + offset, value)
        return changed

    return damage


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (overwrite(b"token_embd.weight", 4, "<Q", 0), "token_embd.weight.*dimension is zero"),
        (overwrite(b"token_embd.weight", 4, "<Q", 2**60), "token_embd.weight.*dimension"),
        (overwrite(b"token_embd.weight", 0, "<I", 9), "9 dimensions"),
        (overwrite(b"token_embd.weight", 20, "<I", 999), "GGML type 999"),
        (overwrite(b"token_embd.weight", 24, "<Q", 2**64 - 32), "token_embd.weight.*offset"),
        (overwrite(b"token_embd.weight", 24, "<Q", 32), "overlap"),
        (overwrite(b"general.alignment", 0, "<I", 6), "general.alignment.*uint32"),
        (overwrite(b"general.alignment", 4, "<I", 0), "general.alignment is 0"),
        (overwrite(b"GGUF", 0, "<I", 1), "version 1"),
        (overwrite(b"GGUF", 0, ">I", 3), "big-endian"),
        (overwrite(b"GGUF", 4, "<Q", 2**60), "tensor count"),
        (overwrite(b"GGUF", 12, "<Q", 2**60), "metadata count"),
        (overwrite(b"GGUF", 20, "<Q", 2**60), "key's length"),
        (lambda data: data[:-100], "cut off"),
        (lambda data: data[:500], "cut off"),
        (lambda data: b"", "cut off|empty"),
        (lambda data: LFS_POINTER, "Git LFS pointer"),
        (lambda data: b"\n<!DOCTYPE html>\n<html lang='en'>", "HTML page"),
        (lambda data: b"PK\x03\x04" + data, "not a GGUF file"),
    ],
)
def test_a_damaged_gguf(damage, words, tmp_path):
    file = Checkpoint.random("llama").as_gguf()
    file.metadata["general.alignment"] = 32
    path = file.save(tmp_path / "model.gguf")
    path.write_bytes(damage(path.read_bytes()))
    refused(path, f"model.gguf.*({words})")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"llama.rope.scaling.type": "yarn"}, "RoPE scaling 'yarn'"),
        ({"llama.expert_count": 8}, "expert_used_count is missing"),
        ({"llama.expert_count": 8, "llama.expert_used_count": 9}, "expert_used_count is 9.*1 to 8"),
        ({"llama.expert_count": 8, "llama.expert_used_count": 2}, "router.*blk.0.ffn_gate_inp"),
        ({"llama.rope.dimension_count": 8}, "dimension_count is 8"),
        ({"llama.logit_scale": 0.5}, "logit_scale"),
        ({"llama.rope.scaling.attn_factor": 1.2}, "attn_factor"),
        ({"llama.block_count": "two"}, "block_count"),
        ({"llama.block_count": 1}, "unsupported tensor 'blk.1"),
        ({"llama.block_count": 3}, "blk.2.* is missing"),
        ({"llama.attention.head_count_kv": 3}, "multiple"),
        ({"llama.feed_forward_length": 64}, r"shape \[96, 64\].*\[64, 64\]"),
        ({"general.type": "adapter"}, "adapter"),
    ],
)
def test_unsupported_gguf_settings(changes, words, tmp_path):
    file = Checkpoint.random("llama").as_gguf()
    file.metadata |= changes
    refused(file.save(tmp_path / "model.gguf"), words)


def test_an_unsupported_gguf_architecture(tmp_path):
    file = Checkpoint.random("llama").as_gguf()
    file.architecture = "falcon"
    refused(file.save(tmp_path / "model.gguf"), "architecture 'falcon'; expected one of .*llama")


@pytest.mark.parametrize("name", ["IQ2_XXS", "IQ3_S", "IQ1_M", "TQ2_0", "NVFP4"])
def test_an_unsupported_tensor_format_has_ggufs_name(name, tmp_path):
    kind = gguf.GGMLQuantizationType[name]
    file = Checkpoint.random("llama", intermediate_size=256).as_gguf()
    blocks = np.zeros(gguf.quant_shape_to_byte_shape((64, 256), kind), np.uint8)
    file.tensors["blk.1.ffn_down.weight"] = (blocks, kind)
    refused(file.save(tmp_path / "model.gguf"), f"ffn_down.*format {name}; .*{BLOCK_FORMATS[-1]}")


@pytest.mark.parametrize(
    ("family", "changes", "words"),
    [
        ("llama", {"model_type": "bert"}, "architecture 'bert'"),
        ("llama", {"rope_scaling": {"rope_type": "yarn", "factor": 4}}, "RoPE scaling 'yarn'"),
        ("llama", {"rope_parameters": {"type": "dynamic", "factor": 4}}, "RoPE scaling 'dynamic'"),
        ("llama", {"rope_scaling": {"rope_type": "linear"}}, "factor is missing"),
        ("llama", {"rope_scaling": {"rope_type": "default", "mrope_section": [2, 3, 3]}}, "mrope_section"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ("llama", {"hidden_act": "relu2"}, "relu2"),
        ("olmoe", {"clip_qkv": 8}, "clip_qkv"),
        ("olmoe", {"num_experts": 7}, r"mlp.gate.weight' has shape \[6, 64\]"),
        ("qwen3-moe", {"mlp_only_layers": [0]}, "mlp_only_layers"),
        ("gemma3", {"final_logit_softcapping": 30}, "final_logit_softcapping"),
        ("gemma3", {"query_pre_attn_scalar": 0}, "query_pre_attn_scalar"),
        ("gemma3", {"rope_parameters": {"rope_theta": 5}}, "rope_parameters.*rope_theta"),
        ("gemma3", {"model_type": "gemma3"}, "text_config"),
        ("llama", {"attention_bias": True}, "bias' is missing"),
        ("llama", {"hidden_size": 2**40}, "hidden_size"),
        ("llama", {"num_attention_heads": 0}, "num_attention_heads"),
        ("llama", {"rms_norm_eps": -1}, "rms_norm_eps"),
        ("qwen2", {"model_type": "llama"}, "unsupported tensor .*bias"),
        ("qwen2", {"layer_types": ["full_attention", "chunked_attention"]}, "layer_types"),
        ("smollm2", {"tie_word_embeddings": False}, "lm_head.weight' is missing"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
    ],
)
def test_unsupported_configurations(family, changes, words, tmp_path):
    checkpoint = Checkpoint.random(family)
    checkpoint.config |= changes
    refused(checkpoint.save(tmp_path), words)


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("config.json", lambda data: data[:-5], "not valid JSON"),
        ("config.json", lambda data: data.decode().encode("utf-16"), "UTF-8"),
        ("config.json", lambda data: b'{"a":' * 10**5 + b"1" + b"}" * 10**5, "nests"),
        ("model.safetensors", lambda data: data[:-1], "cut off"),
        ("model.safetensors", lambda data: struct.pack("<Q", 2**60) + data[8:], "header's size"),
        ("model.safetensors", lambda data: data.replace(b"[300,64]", b"[301,64]"), "data_offsets"),
        ("model.safetensors", lambda data: LFS_POINTER, "Git LFS pointer"),
    ],
)
def test_a_damaged_folder(name, damage, words, tmp_path):
    path = Checkpoint.random("llama").save(tmp_path) / name
    path.write_bytes(damage(path.read_bytes()))
    refused(tmp_path, f"{name}.*{words}")


def test_a_config_saved_on_windows_gives_the_same_model(tmp_path):
    expected = logits_of(Checkpoint.random("llama").save(tmp_path))
    path = tmp_path / "config.json"
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(logits_of(tmp_path), expected)


def test_a_shard_must_be_in_the_folder(tmp_path):
    index = Checkpoint.random("llama").save(tmp_path, shards=2) / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"lm_head.weight": "../other.safetensors"}}))
    refused(tmp_path, "same folder")
    index.unlink()
    refused(tmp_path, "neither model.safetensors")


def test_what_is_not_a_model(tmp_path):
    (tmp_path / "model.gguf").touch()
    refused(tmp_path, "name a GGUF file in it, such as .*model.gguf")
    refused("https://example.invalid/owner/name", "is a URL")
    refused(None, "expected a path or a hub id")


def test_wrong_options(tmp_path):
    folder = Checkpoint.random("gpt2", n_embd=48).save(tmp_path)
    refused(folder, "wte.*48.*32", weights="q8_0")
    refused(folder, "q4_k", weights="q4_k")
    refused(folder, "cuda, which runs Mamba alone", device="cuda")
    refused(folder / "missing.gguf", "no such file")
    model = kernlet.LanguageModel(folder)
    for options, words in [({"context": 513}, "512 positions"), ({"context": 0}, "0"), ({"kv": "q4"}, "q4")]:
        with pytest.raises(kernlet.Error, match=words):
            model.session(**options)


def test_a_model_that_cannot_fit_in_memory_is_refused_with_its_size(tmp_path):
    Checkpoint.random("llama").save(tmp_path)
    entry = {"dtype": "BF16", "shape": [2**20, 2**21], "data_offsets": [0, 2**42]}
    header = json.dumps({"model.embed_tokens.weight": entry}).encode()
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + 2**42)  # a hole, which takes no room on the disk
    for weights, size in [(None, "4398.05"), ("q8_0", "2336.46")]:
        with pytest.raises(
            kernlet.Error, match=f"the model needs {size} GB of memory, and .* GB is available"
        ):
            kernlet.LanguageModel(tmp_path, weights)
    (tmp_path / "model.safetensors").unlink()


def test_a_context_that_cannot_fit_in_memory_is_refused_with_its_size(tmp_path):
    model = kernlet.LanguageModel(Checkpoint.random("llama", head_dim=1024).save(tmp_path))
    with pytest.raises(kernlet.Error, match=r"context of 268435456 tokens needs 4398\.05 GB"):
        model.session(2**28)
