"""`kernlet.onnx` and `kernlet onnx` as their users meet them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import kernlet
from command import run
from kernlet.onnx import _plugin
from kernlet.onnx._inputs import made_up_inputs
from kernlet.onnx._report import first_run
from onnx_models import assert_same, build, gaussian, options, stock

PROVIDER, CPU = "KernletExecutionProvider", "CPUExecutionProvider"
FEED = {"x": gaussian(4, 64)}
MODEL = build(
    "p = MatMul(x, w)\nc = Cosh(p)\ny = Sigmoid(c)",
    FEED,
    {"w": gaussian(64, 8) / 8},
    shapes={"x": ["rows", 64]},
)


def providers_that_ran(session):
    session.run(None, FEED)
    events = json.loads(Path(session.end_profiling()).read_text())
    return {event["args"]["provider"] for event in events if event["cat"] == "Node"}


@pytest.fixture
def profiled(tmp_path):
    settings = options(rewrites=True)
    settings.enable_profiling, settings.profile_file_prefix = True, str(tmp_path / "profile")
    return settings


@pytest.fixture
def checked_runs(monkeypatch):
    """The feeds that have gone through the base class's `run`."""
    feeds, base_run = [], onnxruntime.InferenceSession.run

    def noting(session, output_names, input_feed, run_options=None):
        feeds.append(input_feed)
        return base_run(session, output_names, input_feed, run_options)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", noting)
    return feeds


@pytest.mark.parametrize("names", [None, [], ["z", "y"], ["z"]])
def test_arrays_go_straight_to_the_runtime(checked_runs, names):
    model = build("y = Abs(x)\nz = Neg(x)", FEED, outputs=["y", "z"])
    found = kernlet.onnx.InferenceSession(model).run(names, FEED)
    assert checked_runs == []
    expected = onnxruntime.InferenceSession(model).run(names, FEED)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_any_other_feed_has_the_base_classes_checks(checked_runs):
    session = kernlet.onnx.InferenceSession(MODEL)
    expected = session.run(None, FEED)
    for x in (FEED["x"].tolist(), onnxruntime.OrtValue.ortvalue_from_numpy(FEED["x"])):
        np.testing.assert_array_equal(session.run(None, {"x": x}), expected)
    with pytest.raises(ValueError, match=r"Required inputs \(\['x'\]\)"):
        session.run(None, {"X": FEED["x"]})
    assert len(checked_runs) == 3


@pytest.mark.parametrize("change", [("enable_fallback",), ("set_providers", [CPU])])
def test_a_changed_session_runs_as_the_base_class_does(checked_runs, change):
    session = kernlet.onnx.InferenceSession(MODEL)
    getattr(session, change[0])(*change[1:])
    session.run(None, FEED)
    assert len(checked_runs) == 1


def test_run_options_reach_the_runtime():
    settings = onnxruntime.RunOptions()
    settings.terminate = True
    with pytest.raises(Exception, match="terminate flag"):
        kernlet.onnx.InferenceSession(MODEL).run(None, FEED, settings)


@pytest.mark.parametrize(
    "arguments", [{}, {"providers": [CPU]}, {"providers": [CPU], "provider_options": [{}]}]
)
def test_the_plugin_goes_in_front_of_the_cpu(profiled, arguments):
    session = kernlet.onnx.InferenceSession(MODEL, profiled, **arguments)
    assert isinstance(session, onnxruntime.InferenceSession)
    assert session.get_providers() == [PROVIDER, CPU]
    assert providers_that_ran(session) == {PROVIDER, CPU}


@pytest.mark.parametrize(
    ("positional", "keywords"),
    [
        ((MODEL, None, [CPU]), {}),
        ((MODEL, None, [CPU], [{}]), {}),
        ((MODEL, None, None, None), {}),
        ((MODEL,), {"provider_options": [{}]}),
        ((), {"path_or_bytes": MODEL}),
    ],
)
def test_the_calls_of_the_base_class_work(positional, keywords):
    assert kernlet.onnx.InferenceSession(*positional, **keywords).get_providers() == [PROVIDER, CPU]


def test_the_cpu_provider_can_be_forbidden():
    settings = options()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    model = build("y = Tanh(x)", FEED)
    assert_same(kernlet.onnx.InferenceSession(model, settings).run(None, FEED), stock(model).run(None, FEED))
    with pytest.raises(Exception, match="fallback to CPU EP"):
        kernlet.onnx.InferenceSession(MODEL, settings)


def test_a_provider_option_as_a_keyword_is_refused():
    with pytest.raises(kernlet.Error, match="threads is a provider option; give it as providers="):
        kernlet.onnx.InferenceSession(MODEL, threads=2)


def test_weights_that_cannot_be_packed_name_their_node():
    inputs = {"x": gaussian(1, 4, 9)}
    model = build('y = Conv(x, w) {"group": 2}', inputs, {"w": gaussian(3, 2, 1)})
    session = kernlet.onnx.InferenceSession(model, options())
    for _ in range(2):
        with pytest.raises(Exception, match=r"Conv node 'y'.*2 groups"):
            session.run(None, inputs)


@pytest.mark.parametrize("is_external", [False, True])
def test_weights_outlast_the_runtimes_own(tmp_path, is_external):
    # `w` is packed twice in one group, read as it is in the next, and kept by the runtime for Softsign.
    text = """
        a = MatMul(x, w)
        b = MatMul(a, w)
        c = Softsign(b)
        d = Softsign(w)
        e = Sub(w, c)
        y = MatMul(e, v)
    """
    inputs, path = {"x": gaussian(1, 300)}, tmp_path / "model.onnx"
    model = build(text, inputs, {"w": gaussian(300, 300) / 16, "v": gaussian(300, 200)}, outputs="yd")
    onnx.save(onnx.load_from_string(model), path, save_as_external_data=is_external)
    report = first_run(path, inputs, options())
    assert report.groups == [2, 2]
    assert_same(report.outputs, stock(model).run(None, inputs))


def test_the_callers_options_are_not_changed(profiled):
    for _ in range(2):
        kernlet.onnx.InferenceSession(MODEL, profiled)
    assert providers_that_ran(onnxruntime.InferenceSession(MODEL, profiled, [CPU])) == {CPU}
    assert not profiled.has_providers()


def test_the_library_loads_without_the_package(tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    script = f"""
import sys, numpy, onnxruntime as runtime
runtime.register_execution_provider_library("any name", sys.argv[1])
settings = runtime.SessionOptions()
devices = [device for device in runtime.get_ep_devices() if device.ep_name == "{PROVIDER}"]
settings.add_provider_for_devices(devices, {{"threads": "1", "report": "report.jsonl"}})
runtime.InferenceSession("model.onnx", settings).run(None, {{"x": numpy.ones((1, 64), "f4")}})
"""
    subprocess.run([sys.executable, "-c", script, kernlet.onnx.library_path()], cwd=tmp_path, check=True)
    lines = [json.loads(line) for line in (tmp_path / "report.jsonl").read_text().splitlines()]
    assert lines[0] == {"version": 1}
    assert [line["step"] for line in lines if "step" in line] == ["p", "y"]


@pytest.mark.parametrize(
    ("node", "shapes", "message"),
    [
        ("MatMul(a, b)", [(2, 3), (4, 5)], "MatMul node 'y'.*as many columns"),
        ("Add(a, b)", [(2, 3), (2, 4)], r"Add node 'y'.*\[2, 3\] and \[2, 4\] do not broadcast"),
        ('Concat(a, b) {"axis": 0}', [(2, 3), (2, 4)], "Concat node 'y'.*shape"),
        ("LayerNormalization(a, b)", [(2, 3), (2, 4)], "LayerNormalization node 'y'.*weight has shape"),
        ("Reshape(a, [4;-1])", [(2, 3), (1, 1)], "Reshape node 'y'.*cannot take the shape"),
        ("Gather(a, [2])", [(2, 3), (1, 1)], "Gather node 'y'.*index 2 is out of range"),
        ("Attention(a, b, b)", [(1, 2, 3, 16), (1, 2, 3, 8)], "Attention node 'y'.*shape"),
        ("Conv(a, b)", [(1, 2, 9), (4, 3, 3)], "Conv node 'y'.*x has shape"),
    ],
)
def test_a_wrong_shape_at_run_time_names_the_node(node, shapes, message):
    feed = {name: gaussian(*shape) for name, shape in zip("ab", shapes, strict=True)}
    model = build(f"y = {node}", feed, shapes={name: [None] * array.ndim for name, array in feed.items()})
    session = kernlet.onnx.InferenceSession(model, options(), "all")
    for _ in range(2):
        with pytest.raises(onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument, match=message):
            session.run(None, feed)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"threads": "two"}, "threads is 'two'"),
        ({"claim": "some"}, "claim is 'some'"),
        ({"clam": "all"}, "no option 'clam'"),
        ({"report": "/"}, "cannot write the report"),
    ],
)
def test_a_wrong_option_fails_the_session(given, message):
    with pytest.raises(Exception, match=message):
        kernlet.onnx.InferenceSession(MODEL, options(), providers=[(PROVIDER, given)])


def test_a_wrong_claim_is_named():
    with pytest.raises(kernlet.Error, match="claim is 'most'; expected 'faster' or 'all'"):
        kernlet.onnx.InferenceSession(MODEL, claim="most")


def test_a_runtime_that_is_old_or_missing_is_named(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.9.0")
    with pytest.raises(kernlet.Error, match=r"needs ONNX Runtime 1\.25 or later, and this is 1\.9\.0"):
        kernlet.onnx.InferenceSession(MODEL)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(kernlet.Error, match=r"pip install 'kernlet\[onnx\]'"):
        kernlet.onnx.InferenceSession(MODEL)


def test_a_build_without_the_plugin_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setattr(_plugin._core, "__file__", str(tmp_path / "_core.so"))
    with pytest.raises(kernlet.Error, match="ONNXRUNTIME_ROOT"):
        kernlet.onnx.library_path()


@pytest.fixture
def model_file(tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    return tmp_path / "model.onnx"


def test_the_command_lists_nodes_difference_and_timings(model_file):
    output, _ = run("onnx", model_file, "--shape", "rows=5", environment={"KERNLET_MAX_ISA": "portable"})
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert lines[0] == "Taken: 2 of 3 nodes, in 2 groups"
    assert lines[1].startswith("1 MatMul gemm/f32/portable/")
    assert lines[3:5] == ["Left to ONNX Runtime: 1", "1 Cosh no kernel does this (c)"]
    assert float(lines[5].rpartition(" ")[2]) < 1e-5
    assert [line.partition(":")[0] for line in lines[6:]] == ["ONNX Runtime", "With Kernlet"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "as in --shape rows=1"),
        (["--shape", "row=1"], "no input or axis 'row'; it has rows, x"),
        (["--shape", "rows=2x3"], "rows is an axis, which takes one size"),
        (["--shape", "x=big"], "expected INPUT=1x128"),
        (["--shape", "x=1x65"], "invalid dimensions"),
    ],
)
def test_the_command_names_a_wrong_shape(model_file, arguments, message):
    assert message in run("onnx", model_file, *arguments, status=1)[1]


def test_one_inputs_shape_gives_the_axes_of_another():
    model = build("y = Add(x, z)", FEED | {"z": FEED["x"]}, shapes={"x": ["rows", 64], "z": ["rows", 64]})
    assert made_up_inputs(stock(model), {"x": (7, 64)})["z"].shape == (7, 64)


def test_the_command_names_a_file_that_is_no_model(model_file):
    model_file.write_bytes(np.arange(99).tobytes())
    assert "model.onnx" in run("onnx", model_file, status=1)[1]
