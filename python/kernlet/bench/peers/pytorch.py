"""PyTorch in eager mode. Without "+primary", it only stands in where other peers cannot run a case."""

from typing import Any

import numpy as np

from kernlet._arguments import Array, bfloat16
from kernlet.bench.case import CannotRun
from kernlet.bench.peers.operator import Call, Operator, Results

_LIMITS = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
_CEILINGS = {
    "portable": ("default", "AVX2", "AVX2"),
    "avx2-base": ("avx2", "AVX2", "AVX2"),
    "avx2-vnni": ("avx2", "AVX2_VNNI", "AVX2_E1"),
}


def _library() -> Any:
    try:
        import torch
    except ImportError:
        raise CannotRun("not installed: pip install torch") from None
    return torch


def describe() -> dict[str, str]:
    return {"version": str(_library().__version__)}


def environment(threads: int, hold: str | None) -> dict[str, str]:
    limits = zip(_LIMITS, _CEILINGS[hold], strict=True) if hold in _CEILINGS else ()
    return {"OMP_NUM_THREADS": str(threads), **dict(limits)}


def hold(target: str) -> bool:
    return target.startswith("avx2")


def for_inference(threads: int, device: str = "cpu") -> Any:
    torch = _library()
    if device == "cuda" and not torch.cuda.is_available():
        raise CannotRun("this PyTorch has no CUDA")
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    return torch


def operator_call(operator: Operator, options: list[str], threads: int) -> tuple[Call, Results]:
    torch = for_inference(threads)

    def tensor(array: Array) -> Any:
        if array.dtype == bfloat16():
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    arrays = operator.inputs | operator.constants | operator.outputs
    call = operator.torch(torch, **{name: tensor(array) for name, array in arrays.items()})

    def results() -> list[Array]:
        given: Any = call()
        return [each.double().numpy() for each in (given if isinstance(given, tuple) else [given])]

    return call, results
