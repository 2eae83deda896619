"""Small ONNX models, written a node to a line, and run with and without the plugin."""

import re
from ast import literal_eval

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from kernlet.onnx._report import first_run

_LINE = re.compile(
    r"(?P<outputs>.+?) = (?:(?P<domain>[a-z.]+)\.)?(?P<type>\w+)\((?P<inputs>.*?)\)(?P<attributes>.*)"
)


def gaussian(*shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def build(text, inputs, constants=None, *, outputs=("y",), opset=23, shapes=None):
    """A line is `y = Softmax(x) {"axis": 1}`, and names its node after the first output. A number is a
    constant of the first input's type, a list is one of i64, and _ is left out.
    """
    constants, nodes = dict(constants or {}), []

    def operand(word):
        if word[0] in "[-0123456789":
            value = literal_eval(word.replace(";", ","))
            constants[word] = np.array(
                value, np.int64 if word[0] == "[" else next(iter(inputs.values())).dtype
            )
        return "" if word == "_" else word

    for line in text.strip().splitlines():
        parts = _LINE.fullmatch(line.strip())
        taken, given = ([operand(word) for word in parts[side].split(", ")] for side in ("inputs", "outputs"))
        attributes = literal_eval(parts["attributes"].strip() or "{}")
        name = next(filter(None, given))
        nodes.append(
            helper.make_node(parts["type"], taken, given, name, domain=parts["domain"], **attributes)
        )
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), (shapes or {}).get(name, array.shape)
        )
        for name, array in inputs.items()
    ]
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
    graph = helper.make_graph(
        nodes, "test", declared, [helper.make_empty_tensor_value_info(name) for name in outputs], stored
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def options(threads=2, *, rewrites=False):
    """Without the runtime's own `rewrites`, the plugin sees the nodes as they were written."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 4
    if not rewrites:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return settings


def stock(model):
    return onnxruntime.InferenceSession(model, options(1), ["CPUExecutionProvider"])


def assert_same(ours, theirs, tolerance=1e-5):
    for own, other in zip(ours, theirs, strict=True):
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
        scale = np.abs(other[np.isfinite(other)].astype(float)).max(initial=0)
        np.testing.assert_allclose(own.astype(float), other.astype(float), rtol=0, atol=tolerance * scale)


def compare(text, inputs, constants=None, *, claim="all", tolerance=1e-5, **details):
    """Holds the plugin to the stock runtime's results, and gives its report."""
    model = build(text, inputs, constants, **details)
    report = first_run(model, inputs, options(), claim)
    assert_same(report.outputs, stock(model).run(None, inputs), tolerance)
    return report


def steps(report):
    """Each step's type, with the number of nodes in it."""
    return [(step["type"], step["fuses"]) for step in report.steps]


def left(report):
    return {node["name"]: node["reason"] for node in report.left}
