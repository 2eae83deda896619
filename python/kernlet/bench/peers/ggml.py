"""The matrix product of the ggml that llama-cpp-python carries."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from kernlet._arguments import Array
from kernlet.bench.case import CannotRun
from kernlet.bench.peers.llama_cpp import library


class _ContextSettings(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "init": (c_void_p, _ContextSettings),
    "new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "new_graph": (c_void_p, c_void_p),
    "build_forward_expand": (None, c_void_p, c_void_p),
    "backend_cpu_init": (c_void_p,),
    "backend_cpu_reg": (c_void_p,),
    "backend_cpu_buffer_type": (c_void_p,),
    "backend_cpu_set_n_threads": (None, c_void_p, c_int),
    "backend_get_device": (c_void_p, c_void_p),
    "backend_reg_get_proc_address": (c_void_p, c_void_p, c_char_p),
    "backend_buft_name": (c_char_p, c_void_p),
    "backend_alloc_ctx_tensors_from_buft": (c_void_p, c_void_p, c_void_p),
    "backend_supports_op": (c_bool, c_void_p, c_void_p),
    "backend_tensor_set": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_tensor_get": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_graph_compute": (c_int, c_void_p, c_void_p),
}


class GgmlProducts:
    """ggml_mul_mat of one input with `copies` copies of one matrix, plain or repacked."""

    def __init__(self, blocks: Array, format: str, x: Array, copies: int, threads: int, repack: bool) -> None:
        import gguf

        folder = Path(library().llama_cpp._lib._name).parent
        self._library = ctypes.CDLL(str(min(folder.glob("*ggml-cpu.*"))))
        call = self._call
        self._backend = call("backend_cpu_init")
        call("backend_cpu_set_n_threads", self._backend, threads)
        plain = call("backend_cpu_buffer_type")

        constants, variables = (call("init", _ContextSettings(64 << 20, None, True)) for _ in range(2))
        kind = gguf.GGMLQuantizationType[format.upper()]
        weights = [call("new_tensor_2d", constants, kind, x.shape[1], len(blocks)) for _ in range(copies)]
        call(
            "backend_alloc_ctx_tensors_from_buft",
            constants,
            self._repacked_buffer_type() if repack else plain,
        )
        tokens = call("new_tensor_2d", variables, gguf.GGMLQuantizationType.F32, x.shape[1], len(x))
        self._products = [call("mul_mat", variables, matrix, tokens) for matrix in weights]
        call("backend_alloc_ctx_tensors_from_buft", variables, plain)
        if not call("backend_supports_op", self._backend, self._products[0]):
            raise CannotRun(f"ggml does not repack {format} on this CPU")

        call("backend_tensor_set", tokens, x.ctypes.data, 0, x.nbytes)
        self._graph = call("new_graph", variables)
        for matrix, product in zip(weights, self._products, strict=True):
            call("backend_tensor_set", matrix, blocks.ctypes.data, 0, blocks.nbytes)
            call("build_forward_expand", self._graph, product)
        self._shape = (len(x), len(blocks))

    def run(self) -> None:
        if status := self._call("backend_graph_compute", self._backend, self._graph):
            raise CannotRun(f"ggml returned {status}")

    def output(self) -> Array:
        self.run()
        out = np.empty(self._shape, np.float32)
        self._call("backend_tensor_get", self._products[0], out.ctypes.data, 0, out.nbytes)
        return out

    def _call(self, name: str, *arguments: Any) -> Any:
        function = getattr(self._library, f"ggml_{name}")
        function.restype, *function.argtypes = _SIGNATURES[name]
        return function(*arguments)

    def _repacked_buffer_type(self) -> int:
        address = self._call(
            "backend_reg_get_proc_address", self._call("backend_cpu_reg"), b"ggml_backend_dev_get_extra_bufts"
        )
        extras = ctypes.CFUNCTYPE(POINTER(c_void_p), c_void_p)(address)(
            self._call("backend_get_device", self._backend)
        )
        for extra in extras:
            if not extra:
                break
            if self._call("backend_buft_name", extra) == b"CPU_REPACK":
                return int(extra)
        raise CannotRun("this build of ggml does not repack")
