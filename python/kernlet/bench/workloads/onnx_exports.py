"""Real models as ONNX files: downloaded, or exported once with PyTorch and transformers."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from kernlet import Error
from kernlet._arguments import Array
from kernlet._hub import locate
from kernlet.bench.workloads.cache import cached_file

_DOWNLOADED = {"minilm": "onnx/model.onnx", "minilm-quantized": "onnx/model_quantized.onnx"}
# For each: its id on the hub, and the class of transformers that loads it.
_EXPORTED = {
    "bert-base": ("google-bert/bert-base-uncased", "AutoModel"),
    "gpt2": ("openai-community/gpt2", "AutoModelForCausalLM"),
    "vit-base": ("google/vit-base-patch16-224", "AutoModelForImageClassification"),
    "resnet-50": ("microsoft/resnet-50", "AutoModelForImageClassification"),
}
NAMES = (*_DOWNLOADED, *_EXPORTED)


def example_inputs(name: str, batch: int, size: int) -> dict[str, Array]:
    """In a batch of texts, the last is a quarter shorter than the others."""
    random = np.random.default_rng(0)
    if name in ("vit-base", "resnet-50"):
        return {"pixel_values": random.standard_normal((batch, 3, size, size), np.float32)}
    ids = random.integers(1000, 30000, (batch, size))
    mask = np.ones_like(ids)
    mask[1:][-1:, size - size // 4 :] = 0
    return {"input_ids": ids, "attention_mask": mask} | (
        {} if name == "gpt2" else {"token_type_ids": np.zeros_like(ids)}
    )


def _export(name: str, path: Path) -> None:
    import torch
    import transformers

    source, loader = _EXPORTED[name]
    inputs = example_inputs(name, 2, 224)

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = getattr(transformers, loader).from_pretrained(source)
            self.model.config.use_cache = False

        def forward(self, *tensors: Any) -> Any:
            return self.model(**dict(zip(inputs, tensors, strict=True)))[0]

    torch.onnx.export(
        FirstOutput().eval(),
        tuple(map(torch.from_numpy, inputs.values())),
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamic_axes={
            key: {0: "batch"} | ({1: "tokens"} if array.ndim == 2 else {}) for key, array in inputs.items()
        },
        opset_version=17,
        dynamo=False,
    )


def model_file(name: str) -> Path:
    if name in _DOWNLOADED:
        return locate(f"Xenova/all-MiniLM-L6-v2:{_DOWNLOADED[name]}")

    def write(path: Path) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise Error(f"exporting {name} needs PyTorch: pip install torch transformers")
        # PyTorch's threads and memory are to be gone before anything is timed.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_export, name, path).result()

    return cached_file(f"{name}.onnx", write)
