"""Mamba and flow-head checkpoints with random weights."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from kernlet import Error
from kernlet._arguments import Array

MAMBA_130M = {
    "model_type": "mamba",
    "vocab_size": 50280,
    "hidden_size": 768,
    "num_hidden_layers": 24,
    "state_size": 16,
    "conv_kernel": 4,
    "time_step_rank": 48,
}


def _libraries() -> tuple[Any, Any]:
    try:
        import gguf
        import safetensors.numpy
    except ImportError:
        raise Error(
            "bench policy needs its extra: pip install 'kernlet[bench]', or use `make bench`"
        ) from None
    return gguf, safetensors.numpy


def save_tensors(tensors: dict[str, Array], path: Path) -> None:
    _libraries()[1].save_file(tensors, path, {"format": "pt"})


def mamba_tensors(config: dict[str, Any]) -> dict[str, Array]:
    """Under transformers' names. Steps and rates are in the ranges that Mamba starts its training from."""
    random = np.random.default_rng(0)

    def gaussian(*shape: int, deviation: float = 0, mean: float = 0) -> Array:
        scale: float = deviation or shape[-1] ** -0.5
        return random.standard_normal(shape, np.float32) * scale + mean

    hidden, size, rank = config["hidden_size"], config["state_size"], config["time_step_rank"]
    inner, table = config.get("expand", 2) * hidden, (config["vocab_size"], hidden)
    tensors = {
        "embeddings.weight": gaussian(*table),
        "norm_f.weight": gaussian(hidden, deviation=0.2, mean=1),
    }
    for layer in range(config["num_hidden_layers"]):
        mixer = {
            "in_proj.weight": gaussian(2 * inner, hidden),
            "conv1d.weight": gaussian(inner, 1, config["conv_kernel"]),
            "x_proj.weight": gaussian(rank + 2 * size, inner),
            "dt_proj.weight": gaussian(inner, rank),
            "dt_proj.bias": gaussian(inner, deviation=1, mean=-4),
            "A_log": gaussian(inner, size, deviation=0.7, mean=1.5),
            "D": gaussian(inner, deviation=0.2, mean=1),
            "out_proj.weight": gaussian(hidden, inner),
        }
        if config.get("use_conv_bias", True):
            mixer["conv1d.bias"] = gaussian(inner, deviation=0.2)
        if config.get("use_bias"):
            mixer |= {"in_proj.bias": gaussian(2 * inner), "out_proj.bias": gaussian(hidden)}
        tensors[f"layers.{layer}.norm.weight"] = gaussian(hidden, deviation=0.2, mean=1)
        tensors |= {f"layers.{layer}.mixer.{name}": values for name, values in mixer.items()}
    head = {} if config.get("tie_word_embeddings", True) else {"lm_head.weight": gaussian(*table)}
    return {f"backbone.{name}": values for name, values in tensors.items()} | head


def write_mamba_folder(folder: Path, config: dict[str, Any]) -> None:
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    save_tensors(mamba_tensors(config), folder / "model.safetensors")


def write_mamba_gguf(path: Path, config: dict[str, Any]) -> None:
    """The same weights, in the conventions of llama.cpp's converter."""
    gguf = _libraries()[0]
    writer = gguf.GGUFWriter(path, "mamba")
    writer.add_context_length(2**20)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_ssm_conv_kernel(config["conv_kernel"])
    writer.add_ssm_inner_size(config.get("expand", 2) * config["hidden_size"])
    writer.add_ssm_state_size(config["state_size"])
    writer.add_ssm_time_step_rank(config["time_step_rank"])
    writer.add_ssm_dt_b_c_rms(False)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MAMBA, config["num_hidden_layers"])
    for name, values in mamba_tensors(config).items():
        stored = -np.exp(values) if name.endswith("A_log") else values[:, 0] if values.ndim == 3 else values
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def flow_tensors(action: int, condition: int, hidden: int, time: int, layers: int) -> dict[str, Array]:
    random = np.random.default_rng(0)
    shapes = {"in_proj": (hidden, action), "time_proj": (hidden, time), "cond_proj": (hidden, condition)}
    shapes |= {f"layers.{index}": (hidden, hidden) for index in range(layers)} | {
        "out_proj": (action, hidden)
    }
    # With this gain, SiLU does not shrink the signal layer by layer.
    return {
        f"flow.{name}.weight": random.standard_normal(shape, np.float32) * (2.5 / shape[1]) ** 0.5
        for name, shape in shapes.items()
    }
