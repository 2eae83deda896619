"""A language model of transformers, on PyTorch in f32."""

from typing import Any

from kernlet._arguments import Array
from kernlet.bench.case import CannotRun
from kernlet.bench.peers import pytorch
from kernlet.bench.peers.pytorch import environment, hold

__all__ = ["TransformersSession", "describe", "environment", "hold"]


def _library() -> Any:
    try:
        import transformers
    except ImportError:
        raise CannotRun("not installed: pip install torch transformers") from None
    return transformers


def describe() -> dict[str, str]:
    return {"version": f"{_library().__version__} on PyTorch {pytorch.describe()['version']}"}


class TransformersSession:
    """The part of `kernlet.Session` that the benchmark uses, for Mamba."""

    def __init__(self, folder: str, threads: int) -> None:
        self._torch = pytorch.for_inference(threads)
        self._model = _library().AutoModelForCausalLM.from_pretrained(folder, dtype=self._torch.float32)
        self._cache = None

    def feed(self, ids: Array) -> Array:
        with self._torch.inference_mode():
            tokens = self._torch.from_numpy(ids).long()[None]
            result = self._model(tokens, cache_params=self._cache, use_cache=True, logits_to_keep=1)
        self._cache = result.cache_params
        logits: Array = result.logits[0, -1].numpy()
        return logits

    def reset(self) -> None:
        self._cache = None
