"""The wheel in dist/, and the checkout's last commit as a git URL, each in an empty environment."""

import json
import os
import sys
import tarfile

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from command import ROOT, output_of
from text_models import reciter, save_with_tokenizer

USER_PROGRAM = """
import numpy as np
import kernlet

model = kernlet.LanguageModel("model.gguf")
text: str = "".join(model.generate("Hi"))
wrong: str = kernlet.matmul(np.ones(2), np.ones(2))
"""


@pytest.fixture(autouse=True)
def _away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("PYTHONPATH", "ONNXRUNTIME_ROOT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", os.environ["PATH"].replace(f"{ROOT}/.venv/bin:", ""))


def install(folder, python, *arguments):
    output_of(python, "-m", "venv", folder)
    output_of(folder / "bin/pip", "install", *arguments)
    installed = {each["name"] for each in json.loads(output_of(folder / "bin/pip", "list", "--format=json"))}
    assert not installed & {"torch", "onnx", "onnxruntime", "llama_cpp_python", "matplotlib", "gguf"}
    assert "FAILED" not in output_of(folder / "bin/kernlet", "check")
    model = save_with_tokenizer(reciter("Works!"), folder / "model")
    assert output_of(folder / "bin/kernlet", "run", model, "-p", "Does it?") == "Works!\n"
    (package,) = folder.glob("lib/*/site-packages/kernlet")
    return package


def test_the_wheel(tmp_path):
    (wheel,) = ROOT.glob("dist/kernlet-*.whl")
    package = install(tmp_path, sys.executable, wheel)
    assert not {"include", "lib"} & {path.name for path in package.parent.iterdir()}

    output_of(tmp_path / "bin/pip", "install", f"{wheel}[onnx]", "mypy")
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [64, 64])] for name in "xy"]
    weight = numpy_helper.from_array(np.eye(64, dtype=np.float32), "w")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "product", *ends, [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "Taken: 1 of 1 nodes" in output_of(tmp_path / "bin/kernlet", "onnx", "model.onnx")

    faults = output_of(tmp_path / "bin/mypy", "--strict", "-c", USER_PROGRAM, status=1)
    assert faults.startswith("<string>:7: error: Incompatible types") and "Found 1 error" in faults


def test_the_sdist_holds_only_tracked_files():
    (sdist,) = ROOT.glob("dist/kernlet-*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names - {*output_of("git", "-C", ROOT, "ls-files").splitlines()} == {"PKG-INFO"}


def test_the_git_url_on_the_stable_abi(tmp_path):
    # LeRobot's is a Python 3.12. One target keeps the build quick.
    options = ["--config-settings", "cmake.define.KERNLET_MAX_ISA=portable"]
    package = install(tmp_path, os.environ["KERNLET_LEROBOT_PYTHON"], *options, f"git+file://{ROOT}")
    assert [path.name for path in package.glob("*.so")] == ["_core.abi3.so"]
