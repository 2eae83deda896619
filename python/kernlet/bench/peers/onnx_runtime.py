"""ONNX Runtime's CPU provider, on a model of one product or operator.

For products, "+f32" widens half types around an f32 product, and a constant once. "+u8u8" shifts B to u8,
whose product is exact without VNNI.
"""

from collections.abc import Callable

import numpy as np

from kernlet import _core
from kernlet.bench.case import CannotRun
from kernlet.bench.peers.onnx_graph import Graph, libraries
from kernlet.bench.peers.operator import Call, Operator, Results
from kernlet.bench.peers.product import Product, aligned_empty, is_transposed


def describe() -> dict[str, str]:
    return {"version": libraries()[1].__version__}


def environment(threads: int, hold: str | None) -> dict[str, str]:
    return {}


def hold(target: str) -> bool:
    """It has no setting for this, but asks CPUID when it is first used."""
    return bool(_core.hide_cpu_features_above(target))


def _add_integer_product(graph: Graph, p: Product, shifts_b: bool) -> None:
    b, zero_points = p.b, {"a_zero": p.a_zero_point}
    if shifts_b:
        b = np.bitwise_xor(p.b.view(np.uint8), 128, out=aligned_empty(p.b.shape, np.uint8))
        zero_points["b_zero"] = 128
    graph.inputs["a"] = p.a
    (graph.constants if p.constant_b else graph.inputs)["b"] = b
    graph.constants |= {name: np.array([value], np.uint8) for name, value in zero_points.items()}
    graph.add("MatMulInteger", ["a", "b", *zero_points], "out")


def _add_float_product(graph: Graph, p: Product, widens: bool) -> None:
    names = []
    for name, array in {"a": p.a, "b": p.b, "bias": p.bias}.items():
        if array is None:
            continue
        stored = array.T if is_transposed(array) else array
        if name == "b" and p.constant_b:
            graph.constants[name] = stored.astype(np.float32) if widens else stored
        else:
            graph.inputs[name] = stored
            name = graph.add("Cast", [name], f"wide_{name}", to=graph.type_of(np.float32)) if widens else name
        names.append(name)
    result, flags = (
        "wide_out" if widens else "out",
        {"transA": is_transposed(p.a), "transB": is_transposed(p.b)},
    )
    if p.bias is None and not any(flags.values()):
        graph.add("MatMul", names, result)
    else:
        graph.add("Gemm", names, result, **{key: int(value) for key, value in flags.items()})
    if widens:
        graph.add("Cast", [result], "out", to=graph.type_of(p.out.dtype))


def product_graph(p: Product, options: list[str]) -> Graph:
    graph = Graph()
    if p.is_integer:
        _add_integer_product(graph, p, "u8u8" in options)
    elif "f32" in options and p.a.itemsize != 2:
        raise CannotRun("there is nothing to widen")
    else:
        _add_float_product(graph, p, "f32" in options)
    graph.outputs["out"] = p.out
    return graph


def product_call(p: Product, options: list[str], threads: int) -> Callable[[], object]:
    return product_graph(p, options).bind(threads)


def operator_graph(operator: Operator, options: list[str]) -> tuple[Graph, Results]:
    graph = Graph()
    graph.inputs, graph.outputs, graph.constants = (
        dict(operator.inputs),
        dict(operator.outputs),
        dict(operator.constants),
    )
    results = operator.onnx(graph, options)
    return graph, results if callable(results) else lambda: list(operator.outputs.values())


def operator_call(operator: Operator, options: list[str], threads: int) -> tuple[Call, Results]:
    graph, results = operator_graph(operator, options)
    return graph.bind(threads), results
