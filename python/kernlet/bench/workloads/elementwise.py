"""Activations, softmax and the binary functions."""

import math
from typing import Any

import kernlet
from kernlet.bench.peers.onnx_graph import CONTRIB, Graph
from kernlet.bench.peers.operator import Call, Operator
from kernlet.bench.workloads.operators import Arrays, sizes

# For each: ONNX's name and PyTorch's.
_NAMES = {
    "sigmoid": ("Sigmoid", "sigmoid"),
    "exp": ("Exp", "exp"),
    "log": ("Log", "log"),
    "tanh": ("Tanh", "tanh"),
    "gelu": ("Gelu", "gelu"),
    "bias_gelu": ("BiasGelu", "gelu"),
    "abs": ("Abs", "abs"),
    "softmax": ("Softmax", "softmax"),
    "add": ("Add", "add"),
    "multiply": ("Mul", "mul"),
    "divide": ("Div", "div"),
    "power": ("Pow", "pow"),
    "maximum": ("Max", "maximum"),
    "greater": ("Greater", "gt"),
    "where": ("Where", "where"),
}


def _shapes(given: dict[str, Any]) -> list[tuple[int, ...]]:
    """The result's, then each operand's."""
    shape = sizes(given["size"])
    side = math.isqrt(shape[0])
    if given["function"] == "bias_gelu":
        # 65535 is 255 rows of 257.
        width = 257 if shape[0] % 1024 else 1024
        return [(shape[0] // width, width)] * 2 + [(width,)]
    square, channels = (side, side), (4, 16, shape[0] // 64)
    layouts: dict[str | None, list[tuple[int, ...]]] = {
        None: [shape, shape],
        "same": [shape, shape, shape],
        "scalar": [shape, shape, ()],
        "row": [square, square, (side,)],
        "channel": [channels, channels, (16, 1)],
        "outer": [square, (side, 1), (1, side)],
    }
    return layouts[given.get("broadcast")]


def build(given: dict[str, Any], arrays: Arrays) -> Operator:
    function, offset = given["function"], given.get("offset", 0)
    shape, *operands = _shapes(given)
    inputs = {"condition": arrays.gaussian(*shape, dtype=bool)} if function == "where" else {}
    for name, own_shape in zip("ab", operands, strict=False):
        positive = (function, name) in [("log", "a"), ("power", "a"), ("divide", "b")]
        inputs[name] = arrays.gaussian(*own_shape, positive=positive, offset=offset)
    out = arrays.empty(*shape, dtype=bool if function == "greater" else None, offset=offset)
    onnx_name, torch_name = _NAMES[function]

    def own() -> Call:
        kernel, (a, b, c) = getattr(kernlet, function), [*inputs.values(), None, None][:3]
        calls = [lambda: kernel(a, out=out), lambda: kernel(a, b, out=out), lambda: kernel(a, b, c, out=out)]
        return calls[len(inputs) - 1]

    def onnx(graph: Graph, options: list[str]) -> str:
        if function == "bias_gelu" and given["dtype"] == "f64":
            return graph.add("Gelu", [graph.add("Add", ["a", "b"], "sum")], "out")
        return graph.add(onnx_name, list(inputs), "out", domain=CONTRIB if function == "bias_gelu" else "")

    def torch(library: Any, out: Any, **tensors: Any) -> Call:
        values = list(tensors.values())
        if function == "bias_gelu":
            return lambda: library.ops.aten.gelu_(library.add(*values, out=out))
        kernel = library.nn.functional.gelu if function == "gelu" else getattr(library, torch_name)
        values += [-1] * (function == "softmax")
        return lambda: kernel(*values, out=out)

    return Operator(inputs, {"out": out}, own, onnx, torch)
