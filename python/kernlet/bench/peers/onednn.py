"""oneDNN 3, through its C API: the matmul primitive, or with "+blas" its BLAS-like functions."""

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import byref, c_char, c_float, c_int, c_int64, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from kernlet._arguments import Array
from kernlet.bench.case import CannotRun
from kernlet.bench.peers.blas import address, after_bias
from kernlet.bench.peers.product import Product, is_transposed, leading_dimension

_INSTALL = "install it with `conda create -p DIR -c conda-forge 'onednn=*=omp*'`, and set DNNLROOT to DIR"
_FILE, _SEARCH_PATH = (
    ("libdnnl.3.dylib", "DYLD_LIBRARY_PATH")
    if sys.platform == "darwin"
    else ("libdnnl.so.3", "LD_LIBRARY_PATH")
)
_CEILINGS = {
    "portable": "SSE41",
    "avx2-base": "AVX2",
    "avx2-vnni": "AVX2_VNNI",
    "avx512-base": "AVX512_CORE",
    "avx512-vnni": "AVX512_CORE_VNNI",
    "avx512-bf16": "AVX512_CORE_FP16",  # all but AMX
}

# From dnnl_types.h of version 3.13.
_TYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4, "int8": 5, "uint8": 6, "float64": 7}
_SOURCE, _DESTINATION, _WEIGHTS, _BIAS, _ZERO_POINTS = 1, 17, 33, 41, 8192
_CPU, _IN_ORDER, _ANY_LAYOUT = 1, 1, 1
_QUERY_NAME, _QUERY_WEIGHTS = 8, 131
_ALLOCATE = c_void_p(-1)


class _Argument(ctypes.Structure):
    _fields_ = (("index", c_int), ("memory", c_void_p))


@cache
def _library() -> Any:
    try:
        return ctypes.CDLL(_FILE)
    except OSError as error:
        raise CannotRun(f"{error}: {_INSTALL}") from None


def describe() -> dict[str, str]:
    _library().dnnl_version.restype = ctypes.POINTER(c_int)
    return {"version": ".".join(map(str, _library().dnnl_version()[:3]))}


def environment(threads: int, hold: str | None) -> dict[str, str]:
    settings = {"OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "spread" if threads > 1 else "false"}
    if root := os.environ.get("DNNLROOT"):
        # It may need the newer C++ and OpenMP libraries that lie beside it.
        settings[_SEARCH_PATH] = str(Path(root, "lib"))
    return settings | ({"ONEDNN_MAX_CPU_ISA": _CEILINGS[hold]} if hold else {})


def hold(target: str) -> bool:
    return True


def _check(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"dnnl_{name}")(*arguments):
        raise CannotRun("not implemented on this CPU" if status == 3 else f"dnnl_{name} returned {status}")


def _create(name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    _check(name, byref(handle), *arguments)
    return handle


def _layout(array: Array, any_layout: bool = False) -> c_void_p:
    dims = c_int64 * 12
    head = (array.ndim, dims(*array.shape), _TYPES[array.dtype.name])
    if any_layout:
        return _create("memory_desc_create_with_tag", *head, _ANY_LAYOUT)
    strides = dims(*(stride // array.itemsize for stride in array.strides))
    return _create("memory_desc_create_with_strides", *head, strides)


def _primitive_call(p: Product) -> Callable[[], object]:
    library = _library()
    engine = _create("engine_create", _CPU, ctypes.c_size_t(0))
    stream = _create("stream_create", engine, _IN_ORDER)

    def memory(array: Array) -> c_void_p:
        return _create("memory_create", _layout(array), engine, address(array))

    def bind(description: c_void_p, given: dict[int, c_void_p]) -> Callable[[], int]:
        arguments = (_Argument * len(given))(*(_Argument(*pair) for pair in given.items()))
        primitive = _create("primitive_create", description)
        return partial(library.dnnl_primitive_execute, primitive, stream, len(given), arguments)

    given = {_SOURCE: memory(p.a), _WEIGHTS: memory(p.b), _DESTINATION: memory(p.out)}
    if p.bias is not None:
        given[_BIAS] = memory(p.bias)
    attributes = _create("primitive_attr_create")
    if p.a_zero_point:
        _check("primitive_attr_set_zero_points_mask", attributes, _SOURCE, 0)
        zero_point = _create("memory_create", _layout(np.zeros(1, np.int32)), engine, _ALLOCATE)
        place = ctypes.POINTER(c_int)()
        _check("memory_get_data_handle", zero_point, byref(place))
        place[0] = p.a_zero_point
        given[_ZERO_POINTS | _SOURCE] = zero_point
    layouts = (
        _layout(p.a),
        _layout(p.b, p.constant_b),
        None if p.bias is None else _layout(p.bias),
        _layout(p.out),
    )
    description = _create("matmul_primitive_desc_create", engine, *layouts, attributes)
    name = ctypes.c_char_p()
    _check("primitive_desc_query", description, _QUERY_NAME, 0, byref(name))
    if (name.value or b"").startswith(b"ref"):
        raise CannotRun("only its reference loops take this on this CPU")

    if p.constant_b:
        library.dnnl_primitive_desc_query_md.restype = c_void_p
        chosen = c_void_p(library.dnnl_primitive_desc_query_md(description, _QUERY_WEIGHTS, 0))
        packed = _create("memory_create", chosen, engine, _ALLOCATE)
        reorder = _create("reorder_primitive_desc_create", _layout(p.b), engine, chosen, engine, None)
        bind(reorder, {_SOURCE: given[_WEIGHTS], _DESTINATION: packed})()
        given[_WEIGHTS] = packed
    return bind(description, given)


def _blas_call(p: Product) -> Callable[[], object]:
    if p.a.ndim > 2 or p.a.dtype.name not in ("float32", "uint8"):
        raise CannotRun("its BLAS interface has no such product")
    flags = [c_char(b"T" if is_transposed(operand) else b"N") for operand in (p.a, p.b)]
    a, b, out = ((address(array), c_int64(leading_dimension(array))) for array in (p.a, p.b, p.out))
    head = (*map(c_int64, p.sizes), c_float(1), *a)
    if p.is_integer:
        tail = (p.a_zero_point, *b, 0, c_float(0), *out, byref(c_int(0)))
        return partial(_library().dnnl_gemm_u8s8s32, *flags, c_char(b"F"), *head, *tail)
    return after_bias(p, partial(_library().dnnl_sgemm, *flags, *head, *b, c_float(p.bias is not None), *out))


def product_call(p: Product, options: list[str], threads: int) -> Callable[[], object]:
    call = _blas_call(p) if "blas" in options else _primitive_call(p)
    if status := call():
        raise CannotRun(f"it returned status {status}")
    return call
