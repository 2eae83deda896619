"""The libraries that Kernlet is measured beside. A peer is a module with:

describe()                  its versions; raises CannotRun, with how to install it, if it is missing
environment(threads, hold)  what its process needs set before it starts
hold(target)                keeps it to the instructions of one of Kernlet's targets, or returns False
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "ggml": "llama_cpp",
    "lerobot": "lerobot_policy",
    "llama.cpp": "llama_cpp",
    "onednn": "onednn",
    "onnxruntime": "onnx_runtime",
    "openblas": "openblas",
    "pytorch": "pytorch",
    "transformers": "transformers_models",
}


def library(contestant: str) -> str:
    return contestant.partition("+")[0]


def is_stand_in(contestant: str) -> bool:
    """Whether it runs only what the other peers, though installed, cannot. No floor counts those cases."""
    return library(contestant) == "pytorch" and "primary" not in options(contestant)


def options(contestant: str) -> list[str]:
    return contestant.split("+")[1:]


def module(contestant: str) -> Any:
    """A name that is not listed is that of a module, which is how tests bring a peer of their own."""
    name = library(contestant)
    return import_module(f"{__name__}.{_MODULES[name]}" if name in _MODULES else name)
