"""The cases of other suites as one-node models."""

from kernlet.bench.case import Case, Prepared
from kernlet.bench.peers.onnx_graph import Graph
from kernlet.bench.peers.onnx_runtime import operator_graph, product_graph
from kernlet.bench.workloads import matmul, operators
from kernlet.bench.workloads.onnx_sessions import prepare_session


def prepare(case: Case, contestant: str) -> Prepared:
    if "family" in case.parameters:
        return _prepare_graph(case, contestant, operator_graph(operators.build(case.parameters), [])[0])
    product = matmul.draw_product(case.parameters)
    return matmul.allowing_for_saturation(
        product, _prepare_graph(case, contestant, product_graph(product, []))
    )


def _prepare_graph(case: Case, contestant: str, graph: Graph) -> Prepared:
    model, settings = graph.model(case.threads)
    prepared = prepare_session(case, contestant, model, settings, graph.inputs, is_whole=False)
    vars(prepared.call)["graph"] = graph  # the session holds only its constants' addresses
    return prepared
