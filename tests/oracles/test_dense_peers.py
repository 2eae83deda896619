"""The dense products against OpenBLAS, ONNX Runtime and PyTorch; and the benchmark's way of calling peers."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import kernlet
from kernlet.bench import figures, suite
from kernlet.bench.processes import Processes
from kernlet.bench.runner import Runner


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2**-8)])
def test_tensors_give_what_pytorch_does(dtype, tolerance):
    torch.manual_seed(0)
    a, weight, bias = (torch.randn(shape).to(dtype) for shape in ((3, 50, 70), (90, 70), (90,)))
    out = torch.empty(3, 50, 90, dtype=dtype)
    kernlet.gemm(a, weight.T, bias, out=out)
    expected = torch.nn.functional.linear(a.double(), weight.double(), bias.double())
    assert (out - expected).norm() <= tolerance * expected.norm()


def test_zero_points_mean_what_they_do_in_onnx():
    random = np.random.default_rng(0)
    shapes = {"a": (2, 9, 70), "b": (70, 33), "a_zero": (), "b_zero": (33,)}
    given = {name: np.asarray(random.integers(0, 256, shape), np.uint8) for name, shape in shapes.items()}
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", list(given), ["out"])],
        "product",
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, shape)
            for name, shape in shapes.items()
        ],
        [helper.make_tensor_value_info("out", onnx.TensorProto.INT32, None)],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, given)
    np.testing.assert_array_equal(kernlet.matmul_integer(*given.values()), expected)


def test_every_kind_of_case_reaches_its_peers_and_agrees(tmp_path, monkeypatch):
    monkeypatch.setattr("kernlet.bench.runner._MAX_REDOS", 0)
    kinds = "square/64x|transpose-ab|bias-column|1x64x64|1024x7|batch|constant/1x|2x257|constant-zero128/1x"
    cases = [case for case in suite.load("matmul", [2]).cases if re.search(kinds, case.name)]
    for result in Runner(Processes(None, tmp_path), {}).measure(cases, suite.Sampling(0, 1, 0, rounds=1)):
        assert not any("differs" in entry for entry in result["results"].values()), result
        exact = {"f32": "openblas", "f64": "openblas", "u8s8": "onnxruntime+u8u8"}
        peer = exact.get(result["parameters"]["dtype"], "onnxruntime+f32")
        assert peer in figures.timed_peers(result), result
        assert not figures.labels(result, peer)
