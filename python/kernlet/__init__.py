"""Fast, reproducible neural-network inference kernels for CPUs, and a language-model runner on them."""

from kernlet._attention import KVCache, cached_attention, rope, rope_frequencies
from kernlet._core import Error
from kernlet._generation import Generation
from kernlet._linear import Weights, embedding, linear
from kernlet._machine import available_isas, isa, last_path, set_max_isa, set_threads, threads
from kernlet._matmul import PackedMatrix, gemm, matmul, matmul_integer
from kernlet._model import LanguageModel
from kernlet._quant import dequantize, quantize, vec_dot
from kernlet._rows import exp, gated_activation, gelu, layer_norm, log, rms_norm, sigmoid, silu, softmax
from kernlet._session import Session
from kernlet._tokenizer import Tokenizer

__version__ = "0.1.0"

__all__ = [
    "Error",
    "Generation",
    "KVCache",
    "LanguageModel",
    "PackedMatrix",
    "Session",
    "Tokenizer",
    "Weights",
    "available_isas",
    "cached_attention",
    "dequantize",
    "embedding",
    "exp",
    "gated_activation",
    "gelu",
    "gemm",
    "isa",
    "last_path",
    "layer_norm",
    "linear",
    "log",
    "matmul",
    "matmul_integer",
    "quantize",
    "rms_norm",
    "rope",
    "rope_frequencies",
    "set_max_isa",
    "set_threads",
    "sigmoid",
    "silu",
    "softmax",
    "threads",
    "vec_dot",
]
