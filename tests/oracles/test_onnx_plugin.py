"""The plugin on the onnx package's own node tests, and on real exports."""

import json
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import kernlet
from comparisons import relative_error
from kernlet.bench import suite
from kernlet.bench.case import KERNLET
from kernlet.bench.workloads import onnx_exports, onnx_nodes
from kernlet.onnx._report import first_run
from onnx_models import options


def as_array(value):
    return (
        numpy_helper.to_array(value)
        if isinstance(value, TensorProto)
        else np.asarray(value)
        if np.isscalar(value)
        else value
    )


def check(session, case):
    for inputs, expected in case.data_sets:
        feeds = dict(zip((each.name for each in case.model.graph.input), map(as_array, inputs), strict=False))
        for own, right in zip(session.run(None, feeds), map(as_array, expected), strict=True):
            assert np.shape(own) == np.shape(right)
            assert np.asarray(own).dtype == np.asarray(right).dtype
            if np.asarray(right).dtype.kind == "f":
                np.testing.assert_allclose(own, right, case.rtol, case.atol)
            else:
                np.testing.assert_array_equal(own, right)


def test_every_node_test_that_the_runtime_passes_still_passes(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    failures, passed, reached = {}, 0, 0
    for case in cases:
        model, settings = case.model.SerializeToString(), options(1, rewrites=True)
        try:
            check(
                onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"], enable_fallback=0),
                case,
            )
        except Exception:
            continue
        settings.enable_profiling, settings.profile_file_prefix = True, str(tmp_path / case.name)
        try:
            session = kernlet.onnx.InferenceSession(model, settings, "all")
            check(session, case)
        except Exception as error:
            failures[case.name] = str(error)[:400]
            continue
        events = json.loads(Path(session.end_profiling()).read_text())
        passed += 1
        reached += any(event["args"].get("provider") == "KernletExecutionProvider" for event in events)
    print(f"{passed} of {len(cases)} pass; the plugin ran in {reached}")
    assert not failures, "\n".join(f"{name}: {error}" for name, error in failures.items())
    assert reached >= 300


@pytest.mark.parametrize("claim", ["faster", "all"])
@pytest.mark.parametrize("name", onnx_exports.NAMES)
def test_a_real_export_agrees_with_the_runtime(name, claim):
    if "minilm" not in name and not os.environ.get("KERNLET_ALL_EXPORTS"):
        pytest.skip("set KERNLET_ALL_EXPORTS to download and export 1.5 GB of models")
    path = onnx_exports.model_file(name)
    keeps_bits = (name, claim) == ("minilm-quantized", "faster")
    size = 224 if name in ("vit-base", "resnet-50") else 200 if keeps_bits else 37
    feeds = onnx_exports.example_inputs(name, 2, size)
    report = first_run(path, feeds, options(rewrites=True), claim)
    own, other = (
        report.outputs[0],
        onnxruntime.InferenceSession(path, options(rewrites=True), ["CPUExecutionProvider"]).run(None, feeds)[
            0
        ],
    )
    if name == "minilm-quantized":
        assert np.vdot(own, other) / np.linalg.norm(own) / np.linalg.norm(other) >= 0.999
    else:
        # GPT-2's logits pass 100, where 1e-4 is a dozen ULP, so its bound is relative.
        assert np.abs(own - other).max() <= 1e-4 * max(1, np.abs(other).max() if name == "gpt2" else 1)
    layers = 0 if keeps_bits else {"minilm": 6, "minilm-quantized": 6, "resnet-50": 0}.get(name, 12)
    assert sum(step["type"] == "Attention" for step in report.steps) == layers


def test_the_one_node_cases_are_taken_and_agree():
    kinds = "x256x256/|2x257|64x64x64|q128-kv128/|q2-kv1024|/(65535|32x1024|64x512|4096)/"
    kinds += "|groups|movement|2x16-|pool|rnn"
    for case in suite.load("onnx", [1]).cases:
        if re.search(kinds, case.name):
            own, other = (onnx_nodes.prepare(case, name) for name in (KERNLET, "onnxruntime"))
            assert relative_error(own.output(), other.output()) <= case.tolerance, case.name
            assert own.path()


def test_the_example_ranks_sentences():
    example = Path(__file__).parents[2] / "examples" / "embed_sentences.py"
    sentences = ["A cat sleeps on the sofa.", "Interest rates rose again.", "The kitten naps on a couch."]
    output = subprocess.run(
        [sys.executable, example, *sentences], capture_output=True, text=True, check=True
    ).stdout
    assert [line.split(maxsplit=1)[1] for line in output.splitlines()] == [
        sentences[index] for index in (0, 2, 1)
    ]
