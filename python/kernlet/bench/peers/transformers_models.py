"""A language model of transformers, on PyTorch in f32."""

from typing import Any

import numpy as np

from kernlet.bench.case import CannotRun
from kernlet.bench.peers import pytorch
from kernlet.bench.peers.cuda_graph import on_device
from kernlet.bench.peers.pytorch import environment, hold

__all__ = ["GraphedSession", "TransformersSession", "describe", "environment", "hold"]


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

    def __init__(self, folder: str, threads: int, device: str = "cpu") -> None:
        self._torch = pytorch.for_inference(threads, device)
        self._model = (
            _library().AutoModelForCausalLM.from_pretrained(folder, dtype=self._torch.float32).to(device)
        )
        self._cache: Any = None
        self.feed = on_device(self._torch, self._forward, device, False)

    def _forward(self, ids: Any) -> Any:
        result = self._model(ids.long()[None], cache_params=self._cache, use_cache=True, logits_to_keep=1)
        self._cache = result.cache_params
        return result.logits[0, -1]

    def reset(self) -> None:
        self._cache = None


class GraphedSession(TransformersSession):
    """The same under CUDA graphs, which update one cache in place. A prompt comes only after a reset."""

    def __init__(self, folder: str, threads: int, device: str) -> None:
        super().__init__(folder, threads, device)
        self.feed(np.zeros(2, np.int32))
        self.feed = on_device(self._torch, self._forward_in_place, device, True)
        # Capturing a step takes steps, so it is done ahead.
        self.feed(np.zeros(1, np.int32))
        self.reset()

    def _forward_in_place(self, ids: Any) -> Any:
        # Making a new cache copies from the host, which a graph cannot.
        for layer in self._cache.layers:
            layer.has_previous_state[0] = len(ids) == 1
        return self._forward(ids)

    def reset(self) -> None:
        with self._torch.inference_mode():
            for layer in self._cache.layers:
                layer.conv_states[0].zero_()
                layer.recurrent_states[0].zero_()
