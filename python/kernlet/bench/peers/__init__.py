"""The libraries that Kernlet is measured beside. A peer is a module with:

describe()                  its versions; raises CannotRun, with how to install it, if it is missing
environment(threads, hold)  what its process needs set before it starts
hold(target)                keeps it to the instructions of one of Kernlet's targets, or returns False

One in the suites of products or of operators has one of these, or both:

product_call(product, options, threads)
operator_call(operator, options, threads)

One that is a program of its own also has this, and is never asked for an output:

timings(case, contestant, warmup, repeat, max_time)
"""

import sys
from importlib import import_module
from typing import Any

_MODULES = {
    "accelerate": "accelerate",
    "ggml": "llama_cpp",
    "ik_llama.cpp": "ik_llama_cpp",
    "lerobot": "lerobot_policy",
    "llama.cpp": "llama_cpp",
    "onednn": "onednn",
    "onnxruntime": "onnx_runtime",
    "openblas": "openblas",
    "plain": "plain_decoding",
    "pytorch": "pytorch",
    "transformers": "transformers_models",
}


def library(contestant: str) -> str:
    return contestant.partition("+")[0]


def exists_here(contestant: str) -> bool:
    """False for another system's library, which nobody could install."""
    return library(contestant) != "accelerate" or sys.platform == "darwin"


def rival(contestant: str) -> str:
    """A library's settings are one rival, whose best counts. Under CUDA graphs it is another."""
    return library(contestant) + ("+graph" if "graph" in options(contestant) else "")


def is_stand_in(contestant: str) -> bool:
    """Whether it runs only what the other peers, though installed, cannot. No floor counts those cases."""
    return library(contestant) == "pytorch" and "primary" not in options(contestant)


def times_itself(contestant: str) -> bool:
    return library(contestant) == "ik_llama.cpp"


def options(contestant: str) -> list[str]:
    return contestant.split("+")[1:]


def module(contestant: str) -> Any:
    """A name that is not listed is that of a module, which is how tests bring a peer of their own."""
    name = library(contestant)
    return import_module(f"{__name__}.{_MODULES[name]}" if name in _MODULES else name)
