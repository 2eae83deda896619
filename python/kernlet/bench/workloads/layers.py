"""Convolution, pooling and recurrence. "+fused" is ONNX Runtime's own causal convolution."""

import math
from functools import partial
from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array
from kernlet.bench.case import CannotRun
from kernlet.bench.peers.onnx_graph import CONTRIB, Graph
from kernlet.bench.peers.operator import Call, Operator, Results
from kernlet.bench.workloads.operators import Arrays, sizes


def _conv(given: dict[str, Any], arrays: Arrays) -> Operator:
    function, (channels, *extent), outputs = given["function"], sizes(given["shape"]), given["outputs"]
    kernel, stride, axes = given["kernel"], given["stride"], len(extent)
    transposed, padding = function == "conv_transpose1d", (kernel - 1) // 2
    x, bias = arrays.gaussian(1, channels, *extent), arrays.gaussian(outputs)
    weight = arrays.gaussian(
        *(outputs, channels)[:: -1 if transposed else 1], *[kernel] * axes, deviation=channels**-0.5
    )
    out = arrays.empty(1, outputs, *(size * stride if transposed else size // stride for size in extent))

    def own() -> Call:
        packed, convolve = kernlet.ConvWeights(weight, transposed=transposed), getattr(kernlet, function)
        return lambda: convolve(x, packed, bias, stride, padding, out=out)

    return Operator(
        {"x": x},
        {"out": out},
        own,
        lambda graph, _: graph.add(
            "ConvTranspose" if transposed else "Conv",
            ["x", "weight", "bias"],
            "out",
            strides=[stride] * axes,
            pads=[padding] * 2 * axes,
        ),
        lambda torch, x, weight, bias, out: (
            lambda: getattr(torch, function)(x, weight, bias, stride, padding)
        ),
        {"weight": weight, "bias": bias},
    )


def _pool(given: dict[str, Any], arrays: Arrays) -> Operator:
    function, (channels, *extent) = given["function"], sizes(given["shape"])
    kernel, stride, padding, pool = (
        given["kernel"],
        given["stride"],
        given["padding"],
        getattr(kernlet, f"{function}2d"),
    )
    x, out = (
        arrays.gaussian(1, channels, *extent),
        arrays.empty(1, channels, *(size // stride for size in extent)),
    )

    def onnx(graph: Graph, options: list[str]) -> str:
        if out.size == channels:
            return graph.add("GlobalAveragePool", ["x"], "out")
        return graph.add(
            "MaxPool", ["x"], "out", kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[padding] * 4
        )

    return Operator(
        {"x": x},
        {"out": out},
        lambda: lambda: pool(x, kernel, stride, padding, out=out),
        onnx,
        lambda torch, x, out: (
            lambda: getattr(torch.nn.functional, f"{function}2d")(x, kernel, stride, padding)
        ),
    )


def _causal(given: dict[str, Any], arrays: Arrays) -> Operator:
    """With SiLU, from a state of zeros. Each side gives the new state too."""
    (tokens, channels), width = sizes(given["shape"]), given["kernel"]
    x, weight, bias = (
        arrays.gaussian(tokens, channels),
        arrays.gaussian(channels, width),
        arrays.gaussian(channels),
    )
    out, zeros = arrays.empty(tokens, channels), np.zeros((width - 1, channels), x.dtype)

    def own() -> Call:
        state = arrays.like(zeros)
        return lambda: kernlet.causal_conv1d(x, weight, bias, state=state, silu=True, out=out)

    def onnx(graph: Graph, options: list[str]) -> Results:
        graph.constants["weight"] = weight[:, None]
        last = "channels-last" in options
        graph.inputs = {
            "x": arrays.like((x if last else x.T)[None]),
            "past": arrays.like((zeros if last else zeros.T)[None]),
        }
        graph.outputs = {"out": arrays.like(graph.inputs["x"]), "present": arrays.like(graph.inputs["past"])}
        if "fused" in options:
            layout = {"channels_last": 1} if last else {}
            graph.add(
                "CausalConvWithState",
                ["x", "weight", "bias", "past"],
                "out",
                "present",
                domain=CONTRIB,
                activation="silu",
                **layout,
            )
        else:
            graph.add("Concat", ["past", "x"], "all", axis=2)
            graph.add(
                "Slice",
                ["all", *(graph.setting([value]) for value in (tokens, tokens + width, 2))],
                "present",
            )
            graph.add("Conv", ["all", "weight", "bias"], "sum", group=channels)
            graph.add("Mul", ["sum", graph.add("Sigmoid", ["sum"], "gate")], "out")
        return lambda: [graph.outputs["out"][0] if last else graph.outputs["out"][0].T]

    def torch(library: Any, x: Any, weight: Any, bias: Any, out: Any) -> Call:
        functional = library.nn.functional
        return lambda: (
            functional.silu(
                library.conv1d(x.T, weight[:, None], bias, 1, width - 1, 1, channels)[:, :tokens]
            ).T
        )

    return Operator({"x": x}, {"out": out}, own, onnx, torch, {"weight": weight, "bias": bias})


def _scan(given: dict[str, Any], arrays: Arrays) -> Operator:
    (tokens, channels), size = sizes(given["shape"]), given["state"]
    inputs = {
        "x": arrays.gaussian(tokens, channels),
        "delta": arrays.gaussian(tokens, channels, positive=True),
    }
    inputs |= {"a": -arrays.gaussian(size, channels, positive=True)}
    inputs |= {name: arrays.gaussian(tokens, size) for name in "bc"} | {"d": arrays.gaussian(channels)}
    out = arrays.empty(tokens, channels)

    def onnx(graph: Graph, options: list[str]) -> None:
        raise CannotRun("it has no operator for this")

    def torch(library: Any, x: Any, delta: Any, a: Any, b: Any, c: Any, d: Any, out: Any) -> Call:
        def call() -> Any:
            state, scaled = library.zeros_like(a), delta * x
            for token in range(tokens):
                state.mul_((delta[token] * a).exp_()).addr_(b[token], scaled[token])
                library.mv(state.T, c[token], out=out[token])
            return out.addcmul_(d, x)

        return call

    return Operator(
        inputs, {"out": out}, lambda: partial(kernlet.selective_scan, *inputs.values(), out=out), onnx, torch
    )


def _recurrent(given: dict[str, Any], arrays: Arrays) -> Operator:
    function, (steps, batch, hidden) = given["function"], sizes(given["shape"])
    rows = hidden * (4 if function == "lstm" else 1)
    x, out = arrays.gaussian(steps, batch, hidden), arrays.empty(steps, batch, hidden)
    constants = {
        name: arrays.gaussian(rows, hidden, deviation=0.5 * hidden**-0.5)
        for name in ("of_input", "of_hidden")
    }
    constants["bias"] = arrays.gaussian(rows, deviation=0.1)

    def own() -> Call:
        weights, recur = (
            kernlet.RecurrentWeights("lstm" if function == "lstm" else "tanh", *constants.values()),
            getattr(kernlet, function),
        )
        return lambda: recur(x, weights, out=out)

    def in_onnx_order(array: Array) -> Array:
        gates = np.split(array, rows // hidden)
        return np.concatenate([gates[index] for index in (0, 3, 1, 2)[: len(gates)]])[None]

    def onnx(graph: Graph, options: list[str]) -> str:
        graph.constants = {name: in_onnx_order(array) for name, array in constants.items()}
        graph.constants["bias"] = np.pad(graph.constants["bias"], ((0, 0), (0, rows)))
        graph.outputs["out"] = out[:, None]
        return graph.add(function.upper(), ["x", *constants], "out", hidden_size=hidden)

    def torch(library: Any, x: Any, of_input: Any, of_hidden: Any, bias: Any, out: Any) -> Call:
        layer = getattr(library.nn, function.upper())(hidden, hidden)
        for parameter, value in zip(layer.parameters(), (of_input, of_hidden, bias, 0 * bias), strict=True):
            parameter.copy_(value)
        return lambda: layer(x)[0]

    return Operator({"x": x}, {"out": out}, own, onnx, torch, constants)


def build(given: dict[str, Any], arrays: Arrays) -> Operator:
    builders = {
        "max_pool": _pool,
        "avg_pool": _pool,
        "causal_conv1d": _causal,
        "selective_scan": _scan,
        "rnn": _recurrent,
        "lstm": _recurrent,
    }
    return builders.get(given["function"], _conv)(given, arrays)


def work(given: dict[str, Any], operator: Operator) -> dict[str, float]:
    x, out, constants = operator.inputs["x"], operator.outputs["out"], operator.constants
    if "of_input" in constants:
        return {"f32_flops": 4.0 * math.prod(x.shape[:2]) * constants["of_input"].size}
    if "outputs" in given:
        places = (x if given["function"] == "conv_transpose1d" else out).shape[2:]
        return {"f32_flops": 2.0 * math.prod(places) * constants["weight"].size}
    return {}
