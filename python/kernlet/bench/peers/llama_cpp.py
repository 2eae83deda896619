"""llama.cpp, through llama-cpp-python."""

import ctypes
import re
from ctypes import POINTER, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from kernlet import Error
from kernlet._arguments import Array
from kernlet.bench.case import CannotRun, checksum
from kernlet.bench.workloads.cache import cached_file

# What its build may not list, for each of Kernlet's targets.
_BEYOND = {
    "portable": "AVX",
    "avx2-base": "AVX512|VNNI|AMX",
    "avx2-vnni": "AVX512|AMX",
    "avx512-base": "VNNI|BF16|AMX",
    "avx512-vnni": "BF16|AMX",
    "avx512-bf16": "AMX",
}


def library() -> Any:
    try:
        import llama_cpp
    except ImportError:
        raise CannotRun(
            "not installed: CMAKE_ARGS=-DGGML_NATIVE=ON pip install gguf llama-cpp-python"
        ) from None
    llama_cpp._logger.set_verbose(False)
    llama_cpp.llama_backend_init()
    return llama_cpp


def describe() -> dict[str, str]:
    llama = library()
    return {"version": llama.__version__, "build": llama.llama_print_system_info().decode().strip()}


def environment(threads: int, hold: str | None) -> dict[str, str]:
    return {}


def hold(target: str) -> bool:
    """Only its build can hold it: LLAMA_CPP_LIB_PATH names another one."""
    return not re.search(rf"({_BEYOND[target]})\w* = 1", describe()["build"])


_NO_DEVICES = (c_void_p * 1)()


def on_the_cpu(llama: Any) -> Any:
    """A model's settings. By default a Mac's build would take the GPU."""
    settings = llama.llama_model_default_params()
    settings.n_gpu_layers, settings.devices = 0, ctypes.addressof(_NO_DEVICES)
    return settings


class LlamaSession:
    """The part of `kernlet.Session` that the benchmark uses."""

    def __init__(self, path: str, context: int, threads: int, flash_attention: bool) -> None:
        self._llama = llama = library()
        model = llama.llama_model_load_from_file(path.encode(), on_the_cpu(llama))
        if not model:
            raise CannotRun("llama.cpp cannot load the file")
        settings = llama.llama_context_default_params()
        settings.n_ctx = settings.n_batch = context
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash_attention)
        self._context = llama.llama_init_from_model(model, settings)
        self.vocab_size: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def feed(self, ids: Array) -> Array:
        batch = self._llama.llama_batch_get_one(ids.ctypes.data_as(POINTER(ctypes.c_int32)), len(ids))
        if status := self._llama.llama_decode(self._context, batch):
            raise CannotRun(f"llama_decode returned {status}")
        return np.ctypeslib.as_array(self._llama.llama_get_logits_ith(self._context, -1), (self.vocab_size,))

    def fill(self, ids: Array, label: str, threads: int) -> None:
        """Feeds an empty session. That takes minutes at depth, so its state is kept on disk as `label`."""
        tokens, count = (ctypes.c_int32 * len(ids))(), c_size_t()

        def save(path: Path) -> None:
            usual = self._llama.llama_n_threads(self._context)
            self._llama.llama_set_n_threads(self._context, threads, threads)
            self.feed(ids)
            self._llama.llama_set_n_threads(self._context, usual, usual)
            if not self._llama.llama_state_seq_save_file(self._context, bytes(path), 0, tokens, len(ids)):
                raise CannotRun(f"llama.cpp cannot write {path}")
            self.reset()

        path = cached_file(f"{label}-{checksum(ids)}-{self._llama.__version__}.state", save)
        self._llama.llama_state_seq_load_file(
            self._context, bytes(path), 0, tokens, len(ids), ctypes.byref(count)
        )
        if (
            self._llama.llama_memory_seq_pos_max(self._llama.llama_get_memory(self._context), 0)
            != len(ids) - 1
        ):
            raise CannotRun(f"llama.cpp cannot read {path}; delete it")

    def rewind(self, position: int) -> None:
        if not self._llama.llama_memory_seq_rm(self._llama.llama_get_memory(self._context), 0, position, -1):
            raise Error(f"llama.cpp cannot rewind to position {position}")

    def reset(self) -> None:
        self.rewind(0)
