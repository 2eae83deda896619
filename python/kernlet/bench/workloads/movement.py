"""Copies and row reductions. "+expand" upsamples by a broadcast rather than with Resize."""

from typing import Any

import numpy as np

import kernlet
from kernlet.bench.peers.onnx_graph import Graph
from kernlet.bench.peers.operator import Operator
from kernlet.bench.workloads.operators import Arrays, sizes


def _split_or_concat(given: dict[str, Any], shape: tuple[int, ...], arrays: Arrays) -> Operator:
    counts, splits = sizes(given["parts"]), given["function"] == "split"
    make_whole, make_part = (arrays.gaussian, arrays.empty) if splits else (arrays.empty, arrays.gaussian)
    whole, parts = make_whole(*shape), [make_part(shape[0], count, *shape[2:]) for count in counts]
    named = {f"part{index}": part for index, part in enumerate(parts)}
    if splits:
        return Operator(
            {"whole": whole},
            named,
            lambda: lambda: kernlet.split(whole, counts, 1, out=parts),
            lambda graph, _: graph.add("Split", ["whole", graph.setting(counts)], *named, axis=1),
            lambda torch, whole, **_: lambda: tuple(part.contiguous() for part in whole.split(counts, 1)),
        )
    return Operator(
        named,
        {"whole": whole},
        lambda: lambda: kernlet.concat(parts, 1, out=whole),
        lambda graph, _: graph.add("Concat", list(named), "whole", axis=1),
        lambda torch, whole, **tensors: lambda: torch.cat(list(tensors.values()), 1, out=whole),
    )


def _transpose(given: dict[str, Any], shape: tuple[int, ...], arrays: Arrays) -> Operator:
    axes = sizes(given["axes"])
    x, out = arrays.gaussian(*shape), arrays.empty(*(shape[axis] for axis in axes))
    return Operator(
        {"x": x},
        {"out": out},
        lambda: lambda: kernlet.transpose(x, axes, out=out),
        lambda graph, _: graph.add("Transpose", ["x"], "out", perm=axes),
        lambda torch, x, out: lambda: out.copy_(x.permute(axes)),
    )


def _upsample(given: dict[str, Any], shape: tuple[int, ...], arrays: Arrays) -> Operator:
    batch, channels, height, width = shape
    x, out = arrays.gaussian(*shape), arrays.empty(batch, channels, 2 * height, 2 * width)
    source, target = x[:, :, :, None, :, None], out.reshape(batch, channels, height, 2, width, 2)

    def onnx(graph: Graph, options: list[str]) -> Any:
        if "expand" not in options:
            scales = graph.setting([1, 1, 2, 2], np.float32)
            return graph.add(
                "Resize",
                ["x", "", scales],
                "out",
                coordinate_transformation_mode="asymmetric",
                nearest_mode="floor",
            )
        graph.inputs["x"], graph.outputs["out"] = source, target
        return graph.add("Expand", ["x", graph.setting(target.shape)], "out")

    return Operator(
        {"x": x},
        {"out": out},
        lambda: lambda: kernlet.contiguous(source, out=target),
        onnx,
        lambda torch, x, out: lambda: torch.nn.functional.interpolate(x, scale_factor=2),
    )


def _reduction(given: dict[str, Any], shape: tuple[int, ...], arrays: Arrays) -> Operator:
    x, out, function = arrays.gaussian(*shape), arrays.empty(shape[0]), given["function"]
    kernel = getattr(kernlet, function)
    return Operator(
        {"x": x},
        {"out": out},
        lambda: lambda: kernel(x, 1, out=out),
        lambda graph, _: graph.add(f"Reduce{function.title()}", ["x", graph.setting([1])], "out", keepdims=0),
        lambda torch, x, out: lambda: (torch.sum if function == "sum" else torch.amax)(x, 1, out=out),
    )


def build(given: dict[str, Any], arrays: Arrays) -> Operator:
    builders = {
        "split": _split_or_concat,
        "concat": _split_or_concat,
        "transpose": _transpose,
        "upsample": _upsample,
    }
    return builders.get(given["function"], _reduction)(given, sizes(given["shape"]), arrays)
