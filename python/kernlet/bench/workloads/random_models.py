"""GGUF files of random weights in real models' shapes, kept in the user's cache folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernlet import Error, _core
from kernlet.bench.workloads.cache import cached_file
from kernlet.bench.workloads.random_blocks import random_rows

# Part of each file's name. Raise it when what is written changes.
_VERSION = 1


@dataclass(frozen=True)
class Shape:
    hidden: int
    layers: int
    ffn: int
    heads: int
    kv_heads: int
    vocabulary: int
    tied: bool = True
    # With experts it is an OLMoE, and `ffn` is of one of them.
    experts: int = 0
    experts_used: int = 0


SHAPES = {
    "135m": Shape(576, 30, 1536, 9, 3, 49152),
    "1b": Shape(2048, 16, 8192, 32, 8, 128256),
    "8b": Shape(4096, 32, 14336, 32, 8, 128256, tied=False),
    "olmoe": Shape(2048, 16, 1024, 16, 16, 50304, tied=False, experts=64, experts_used=8),
}


def matrices(shape: Shape, file_type: str) -> dict[str, tuple[str, int, int]]:
    """Each matrix's format, rows and columns, in the mix that llama-quantize gives the file type."""
    usual = file_type.removesuffix("_m")
    head = "q6_k" if file_type.startswith("q4") else usual
    found = {"token_embd": (head if shape.tied else usual, shape.vocabulary, shape.hidden)}
    if not shape.tied:
        found["output"] = (head, shape.vocabulary, shape.hidden)
    keys = shape.hidden // shape.heads * shape.kv_heads
    stacked, copies = ("_exps", shape.experts) if shape.experts else ("", 1)
    eighth = shape.layers // 8
    for layer in range(shape.layers):
        favoured = layer < eighth or layer >= 7 * shape.layers // 8 or (layer - eighth) % 3 == 2
        sensitive = "q6_k" if file_type == "q4_k_m" and favoured else usual
        found |= {
            f"blk.{layer}.attn_q": (usual, shape.hidden, shape.hidden),
            f"blk.{layer}.attn_k": (usual, keys, shape.hidden),
            f"blk.{layer}.attn_v": (sensitive, keys, shape.hidden),
            f"blk.{layer}.attn_output": (usual, shape.hidden, shape.hidden),
            f"blk.{layer}.ffn_gate{stacked}": (usual, copies * shape.ffn, shape.hidden),
            f"blk.{layer}.ffn_up{stacked}": (usual, copies * shape.ffn, shape.hidden),
            f"blk.{layer}.ffn_down{stacked}": (sensitive, copies * shape.hidden, shape.ffn),
        }
        if shape.experts:
            found[f"blk.{layer}.ffn_gate_inp"] = ("f32", shape.experts, shape.hidden)
    # A row that is not a whole number of 256-value blocks falls back to a format of 32.
    fallback = {"q4_k": "q5_0", "q6_k": "q8_0"}
    return {
        f"{name}.weight": (fallback.get(format, format) if columns % 256 else format, rows, columns)
        for name, (format, rows, columns) in found.items()
    }


def write_model(path: Path, shape: Shape, file_type: str) -> None:
    try:
        import gguf
    except ImportError:
        raise Error("bench llm needs its extra: pip install 'kernlet[bench]', or use `make bench`") from None

    writer = gguf.GGUFWriter(path, "olmoe" if shape.experts else "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.hidden)
    writer.add_block_count(shape.layers)
    writer.add_feed_forward_length(shape.ffn)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(500000.0)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("none")

    layers, parts = range(shape.layers), ["attn", "ffn"]
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.experts_used)
        parts += ["attn_q", "attn_k"]
    norms = ["output_norm", *(f"blk.{layer}.{part}_norm" for layer in layers for part in parts)]
    for name in norms:
        writer.add_tensor_info(f"{name}.weight", (shape.hidden,), np.dtype(np.float32), 4 * shape.hidden)
    planned = matrices(shape, file_type)
    for name, (format, rows, columns) in planned.items():
        size = _core.row_bytes(format, columns)
        extents = (shape.experts, rows // shape.experts, size) if "_exps" in name else (rows, size)
        writer.add_tensor_info(
            name, extents, np.dtype(np.uint8), rows * size, gguf.GGMLQuantizationType[format.upper()]
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    random = np.random.default_rng(0)
    for _ in norms:
        writer.write_tensor_data(np.ones(shape.hidden, np.float32))
    for format, rows, columns in planned.values():
        # A gain below 1 keeps rounding from growing layer by layer, so that outputs can be compared.
        writer.write_tensor_data(random_rows(random, format, rows, columns, 0.5 / columns**0.5))
    writer.close()


def cached_model(shape: str, file_type: str) -> Path:
    return cached_file(
        f"{shape}-{file_type}-v{_VERSION}.gguf", lambda path: write_model(path, SHAPES[shape], file_type)
    )
