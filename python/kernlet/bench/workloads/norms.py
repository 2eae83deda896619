"""Layer, RMS and group normalization. "+decomposed" is the group norm that exporters write."""

from typing import Any

import numpy as np

import kernlet
from kernlet.bench.peers.onnx_graph import Graph
from kernlet.bench.peers.operator import Call, Operator
from kernlet.bench.workloads.operators import Arrays, sizes

_EPS = 1e-5


def _group_norm(shape: tuple[int, ...], groups: int, arrays: Arrays) -> Operator:
    x, weight, bias, out = (
        arrays.gaussian(*shape),
        arrays.gaussian(shape[1]),
        arrays.gaussian(shape[1]),
        arrays.empty(*shape),
    )

    def onnx(graph: Graph, options: list[str]) -> str:
        if "decomposed" not in options:
            return graph.add(
                "GroupNormalization", ["x", "weight", "bias"], "out", num_groups=groups, epsilon=_EPS
            )
        graph.constants = {"weight": weight[:, None], "bias": bias[:, None]}
        graph.add("Reshape", ["x", graph.setting([0, groups, -1])], "grouped")
        plain = [graph.setting([value] * groups, x.dtype) for value in (1, 0)]
        graph.add("InstanceNormalization", ["grouped", *plain], "normal", epsilon=_EPS)
        graph.add(
            "Mul", [graph.add("Reshape", ["normal", graph.setting(shape)], "whole"), "weight"], "scaled"
        )
        return graph.add("Add", ["scaled", "bias"], "out")

    return Operator(
        {"x": x},
        {"out": out},
        lambda: lambda: kernlet.group_norm(x, groups, weight, bias, out=out),
        onnx,
        lambda torch, x, weight, bias, out: lambda: torch.group_norm(x, groups, weight, bias),
        {"weight": weight, "bias": bias},
    )


def build(given: dict[str, Any], arrays: Arrays) -> Operator:
    shape, centres = sizes(given["shape"]), given["function"] == "layer_norm"
    if given["function"] == "group_norm":
        return _group_norm(shape, given["groups"], arrays)
    x, out = arrays.gaussian(*shape), arrays.empty(*shape)
    constants = {
        name: arrays.gaussian(*sizes(given.get("scale", shape[-1])))
        for name in ["weight", "bias"][: 1 + centres]
    }
    weight, bias = constants["weight"], constants.get("bias")
    inverse = arrays.empty(*shape[:-1], 1, dtype=np.float32) if given["outputs"] == "inverse" else None

    def own() -> Call:
        if centres:
            return lambda: kernlet.layer_norm(x, weight, bias, inverse_out=inverse, out=out)
        return lambda: kernlet.rms_norm(x, weight, inverse_out=inverse, out=out)

    def onnx(graph: Graph, options: list[str]) -> str:
        names, extra = ["x", *constants], [] if inverse is None else ["", "inverse"]
        if centres:
            return graph.add("LayerNormalization", names, "out", *extra, epsilon=_EPS)
        # The standard operator has no second output.
        graph.opset = 21 if extra else 23
        return graph.add(
            "SimplifiedLayerNormalization" if extra else "RMSNormalization",
            names,
            "out",
            *extra[1:],
            epsilon=_EPS,
        )

    def torch(library: Any, x: Any, weight: Any, bias: Any = None, **outputs: Any) -> Call:
        def call() -> Any:
            centred = x - x.mean(-1, keepdim=True) if centres else x
            factor = library.rsqrt(centred.square().mean(-1, keepdim=True) + _EPS)
            return (centred * factor * weight + (0 if bias is None else bias), factor)[: len(outputs)]

        return call

    outputs = {"out": out} if inverse is None else {"out": out, "inverse": inverse}
    return Operator({"x": x}, outputs, own, onnx, torch, constants)
