"""The cases of other suites as one-node models."""

from kernlet.bench.case import Case, Prepared
from kernlet.bench.peers.onnx_runtime import operator_graph, product_graph
from kernlet.bench.workloads import matmul, operators
from kernlet.bench.workloads.onnx_sessions import prepare_session


def prepare(case: Case, contestant: str) -> Prepared:
    if "family" in case.parameters:
        graph, _ = operator_graph(operators.build(case.parameters), [])
    else:
        product = matmul.draw_product(case.parameters)
        # Without VNNI, the runtime's sums of full-range bytes saturate. Its speed is the same.
        if product.is_integer:
            product.a[...] >>= 1
        graph = product_graph(product, [])
    model, settings = graph.model(case.threads)
    prepared = prepare_session(case, contestant, model, settings, graph.inputs, is_whole=False)
    vars(prepared.call)["graph"] = graph  # the session holds only its constants' addresses
    return prepared
