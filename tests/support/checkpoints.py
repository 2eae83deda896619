"""Small checkpoints, written with the safetensors and gguf packages."""

import json
import re
from dataclasses import dataclass, field

import gguf
import numpy as np
from safetensors.numpy import save_file

_SIZES = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    name: _SIZES | {"tie_word_embeddings": False} | own
    for name, own in {
        "llama": {"model_type": "llama"},
        "llama-linear": {"model_type": "llama", "rope_scaling": {"rope_type": "linear", "factor": 4.0}},
        "llama3": {"model_type": "llama", "rope_scaling": LLAMA3_SCALING, "rope_theta": 5e5},
        "smollm2": {"model_type": "llama", "tie_word_embeddings": True, "rope_theta": 1e5},
        "smollm3": {"model_type": "smollm3", "num_hidden_layers": 4, "tie_word_embeddings": True},
        "mistral": {"model_type": "mistral", "sliding_window": None, "head_dim": 32},
        "mistral-window": {"model_type": "mistral", "sliding_window": 24},
        "qwen2": {"model_type": "qwen2", "rope_theta": 1e6},
        "qwen3": {"model_type": "qwen3", "head_dim": 32, "tie_word_embeddings": True},
        "gemma3": {
            "model_type": "gemma3_text",
            "num_hidden_layers": 7,
            "head_dim": 32,
            "query_pre_attn_scalar": 32,
            "sliding_window": 24,
            "rope_theta": 1e6,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            "tie_word_embeddings": True,
        },
        "mixtral": {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2},
        "qwen3-moe": {
            "model_type": "qwen3_moe",
            "head_dim": 32,
            "num_experts": 6,
            "num_experts_per_tok": 3,
            "moe_intermediate_size": 32,
            "norm_topk_prob": True,
        },
        "olmoe": {
            "model_type": "olmoe",
            "num_key_value_heads": 4,
            "num_experts": 6,
            "num_experts_per_tok": 3,
        },
    }.items()
} | {
    "gpt2": {
        "model_type": "gpt2",
        "vocab_size": 300,
        "n_embd": 64,
        "n_layer": 2,
        "n_head": 4,
        "n_positions": 512,
        "bos_token_id": None,
        "eos_token_id": None,
    }
}


def _head_dim(config):
    return config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])


def _experts(config):
    return config.get("num_experts", config.get("num_local_experts", 0))


def _ffn_shapes(config):
    hidden, ffn = config["hidden_size"], config.get("moe_intermediate_size", config["intermediate_size"])
    block, names = "mlp", ("gate_proj", "up_proj", "down_proj")
    if config["model_type"] == "mixtral":
        block, names = "block_sparse_moe", ("w1", "w3", "w2")
    shapes = dict(zip(names, [(ffn, hidden), (ffn, hidden), (hidden, ffn)], strict=True))
    if not (count := _experts(config)):
        return {f"{block}.{name}": shape for name, shape in shapes.items()}
    each = {f"{block}.experts.{n}.{name}": shape for n in range(count) for name, shape in shapes.items()}
    return each | {f"{block}.gate": (count, hidden)}


def stack_experts(tensors):
    """With each layer's experts as one tensor, whose name has no number."""
    stacks = {}
    for name, tensor in tensors.items():
        stacks.setdefault(re.sub(r"experts\.\d+", "experts", name), []).append(tensor)
    return {name: np.stack(stack) if "experts" in name else stack[0] for name, stack in stacks.items()}


def _gpt2_shapes(config):
    hidden = config["n_embd"]
    modules = {"ln_f": (hidden,)}
    for layer in range(config["n_layer"]):
        parts = {"ln_1": (hidden,), "ln_2": (hidden,), "attn.c_attn": (hidden, 3 * hidden)}
        parts |= {"attn.c_proj": (hidden, hidden), "mlp.c_fc": (hidden, 4 * hidden)}
        parts |= {"mlp.c_proj": (4 * hidden, hidden)}
        modules |= {f"h.{layer}.{name}": shape for name, shape in parts.items()}
    shapes = {"wte.weight": (config["vocab_size"], hidden), "wpe.weight": (config["n_positions"], hidden)}
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return {f"transformer.{name}": shape for name, shape in shapes.items()}


def _llama_shapes(config):
    hidden, dim = config["hidden_size"], _head_dim(config)
    queries, keys = config["num_attention_heads"] * dim, config["num_key_value_heads"] * dim
    matrices = {f"self_attn.{name}_proj": (keys, hidden) for name in "kv"}
    matrices |= {"self_attn.q_proj": (queries, hidden), "self_attn.o_proj": (hidden, queries)}
    matrices |= _ffn_shapes(config)
    parts = {"input_layernorm.weight": (hidden,), "post_attention_layernorm.weight": (hidden,)}
    for name, shape in matrices.items():
        parts[f"{name}.weight"] = shape
        if config.get("mlp_bias" if "mlp" in name else "attention_bias") or (
            config["model_type"] == "qwen2" and name[-6] in "qkv"
        ):
            parts[f"{name}.bias"] = shape[:1]
    if config["model_type"] in ("qwen3", "qwen3_moe", "gemma3_text"):
        parts |= {"self_attn.q_norm.weight": (dim,), "self_attn.k_norm.weight": (dim,)}
    if config["model_type"] == "olmoe":
        parts |= {"self_attn.q_norm.weight": (queries,), "self_attn.k_norm.weight": (keys,)}
    if config["model_type"] == "gemma3_text":
        parts |= {f"{side}_feedforward_layernorm.weight": (hidden,) for side in ("pre", "post")}

    shapes = {"model.embed_tokens.weight": (config["vocab_size"], hidden), "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], hidden)
    layers = range(config["num_hidden_layers"])
    return shapes | {f"model.layers.{n}.{name}": shape for n in layers for name, shape in parts.items()}


@dataclass
class Checkpoint:
    """A Hugging Face model in memory."""

    config: dict
    tensors: dict

    @classmethod
    def random(cls, family, **changes):
        """Large enough values that attention is sharp, and that no norm or bias can be left out unseen."""
        config = CONFIGS[family] | changes
        random = np.random.default_rng(0)
        is_plain = family != "gemma3"  # whose norms add 1 themselves
        tensors = {}
        for name, shape in (_gpt2_shapes if family == "gpt2" else _llama_shapes)(config).items():
            noise = random.standard_normal(shape, np.float32)
            tensors[name] = (
                noise * shape[1] ** -0.5 if len(shape) == 2 else noise / 4 + (is_plain and "weight" in name)
            )
        return cls(config, tensors)

    def save(self, folder, shards=1):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config, indent=2))
        names = [f"model-{index + 1:05}-of-{shards:05}.safetensors" for index in range(shards)]
        weight_map = {name: names[index % shards] for index, name in enumerate(self.tensors)}
        for shard in names:
            own = {name: tensor for name, tensor in self.tensors.items() if weight_map[name] == shard}
            save_file(own, folder / (shard if shards > 1 else "model.safetensors"), {"format": "pt"})
        if shards > 1:
            index = {"metadata": {}, "weight_map": weight_map}
            (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        return folder

    def as_gguf(self):
        """In llama.cpp's conventions."""
        config = self.config
        classic = config["model_type"] == "gpt2"
        architecture = (
            re.sub("mi[sx]tral", "llama", config["model_type"]).replace("_text", "").replace("_", "")
        )
        settings = _gpt2_settings(config) if classic else _llama_settings(config)
        number = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
        names = gguf.get_tensor_name_map(number, settings["block_count"])
        tensors = {}
        for name, tensor in stack_experts(self.tensors).items():
            if architecture == "gemma3" and name.endswith("norm.weight"):
                tensor = tensor + 1
            if classic and ".c_" in name:
                tensor = tensor.T
            if architecture in ("llama", "smollm3") and ("q_proj" in name or "k_proj" in name):
                # Each head's halves are interleaved, to turn as neighbours.
                halves = tensor.reshape(-1, 2, _head_dim(config) // 2, *tensor.shape[1:])
                tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
            tensors[names.get_name(name, (".weight", ".bias"))] = np.ascontiguousarray(tensor)
        if config.get("rope_scaling") == LLAMA3_SCALING:
            tensors["rope_freqs.weight"] = _llama3_divisors(config)
        metadata = {f"{architecture}.{key}": value for key, value in settings.items()}
        metadata |= {f"{architecture}.vocab_size": config["vocab_size"], "tokenizer.ggml.model": "none"}
        return GgufFile(architecture, metadata, tensors)


def _gpt2_settings(config):
    return {
        "block_count": config["n_layer"],
        "context_length": config["n_positions"],
        "embedding_length": config["n_embd"],
        "feed_forward_length": 4 * config["n_embd"],
        "attention.head_count": config["n_head"],
        "attention.layer_norm_epsilon": 1e-5,
    }


def _llama_settings(config):
    settings = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": _head_dim(config),
        "attention.value_length": _head_dim(config),
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "rope.freq_base": config["rope_theta"],
    }
    if count := _experts(config):
        settings |= {"expert_count": count, "expert_used_count": config["num_experts_per_tok"]}
    if "moe_intermediate_size" in config:
        settings["expert_feed_forward_length"] = config["moe_intermediate_size"]
    if config.get("sliding_window"):
        settings["attention.sliding_window"] = config["sliding_window"]
    if config.get("rope_scaling", {}).get("rope_type") == "linear":
        settings |= {"rope.scaling.type": "linear", "rope.scaling.factor": config["rope_scaling"]["factor"]}
    return settings


def _llama3_divisors(config):
    _, factor, low, high, original = LLAMA3_SCALING.values()
    dim = _head_dim(config)
    turns = original * config["rope_theta"] ** (-np.arange(0, dim, 2) / dim) / (2 * np.pi)
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return (1 / (kept + (1 - kept) / factor)).astype(np.float32)


@dataclass
class GgufFile:
    """A tensor is an array, or for a block format a pair of its bytes and its GGML type."""

    architecture: str
    metadata: dict
    tensors: dict = field(default_factory=dict)

    @classmethod
    def metadata_of(cls, path):
        fields = gguf.GGUFReader(path).fields
        values = {key: entry.contents() for key, entry in fields.items() if not key.startswith("GGUF.")}
        return cls(values.pop("general.architecture"), values)

    def save(self, path, **options):
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        for key, value in self.metadata.items():
            if key == "general.alignment":
                writer.add_custom_alignment(value)
            elif type(value) is int:
                writer.add_uint32(key, value)
            else:
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        for name, tensor in self.tensors.items():
            data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path
