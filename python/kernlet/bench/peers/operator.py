"""An operator's case, as every contestant is given it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kernlet._arguments import Array
from kernlet.bench.case import CannotRun
from kernlet.bench.peers.onnx_graph import Graph

Call = Callable[[], object]
# Gives the results of the last call, in the layouts of the operator's outputs.
Results = Callable[[], list[Array]]


@dataclass(frozen=True)
class Operator:
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    # Sets up Kernlet's call, which writes the outputs.
    own: Callable[[], Call]
    # Adds nodes to a graph that has the arrays, given the peer's options. Where the runtime does best with
    # other layouts, it replaces those arrays, and returns how to read the results.
    onnx: Callable[[Graph, list[str]], Results | str | None]
    # Sets up PyTorch's call, given the module and the tensors by name. The call returns its results.
    torch: Callable[..., Call]
    # Weights, which any contestant may pack ahead.
    constants: dict[str, Array] = field(default_factory=dict)


def only(option: str, options: list[str], applies: Any) -> bool:
    """Whether the peer has an option, which must then apply to the case."""
    if option in options and not applies:
        raise CannotRun(f"+{option} is not for this case")
    return option in options
