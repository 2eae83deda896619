"""Runs the README's snippets as they are written, beside small files of the names that they use."""

import os
import re
import sys

import pytest
from huggingface_hub import hf_hub_download

from command import ROOT, output_of
from policy_checkpoints import PolicyCheckpoint
from text_models import GGUF_VOCABULARY, reciter

SNIPPETS = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
# CI runs the first two itself, and test_pip.py the last. The third is a benchmark.
ELSEWHERE = ("make test", "make wheel", "make bench", "pip install")


def snippets(language):
    return [text for own, text in SNIPPETS if own == language]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = reciter("Blue.").as_gguf()
    file.metadata |= GGUF_VOCABULARY
    file.save(tmp_path / "model.gguf")
    (tmp_path / "model.onnx").symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    PolicyCheckpoint.random(camera=True).save(tmp_path / "pretrained_model")


def test_every_snippet_has_a_language_that_is_run():
    assert {language for language, _ in SNIPPETS} == {"sh", "python", "cpp", "cmake"}


@pytest.mark.parametrize("program", snippets("python"))
def test_python(program):
    assert output_of(sys.executable, "-c", program).strip()


def commands(start):
    lines = (line.partition(" #")[0] for text in snippets("sh") for line in text.splitlines())
    return [line for line in lines if line.startswith(start)]


def test_commands():
    assert not set(commands("")) - {*commands((*ELSEWHERE, "kernlet ", "make run", "cmake "))}
    for command in commands(("kernlet ", "make run")):
        folder = ROOT if command.startswith("make") else None
        assert output_of("sh", "-c", command, input="Why is the sky blue?\n", cwd=folder).strip(), command


def test_a_cmake_project(tmp_path):
    # The commands that install Kernlet, on the build that there is, so that nothing is compiled again.
    for command in commands("cmake "):
        own = command.replace("build/release", "build/dev").replace("--preset release", "--preset dev")
        output_of("sh", "-c", own, cwd=ROOT, env=os.environ | {"HOME": str(tmp_path)})
    for name, language in (("CMakeLists.txt", "cmake"), ("main.cc", "cpp")):
        (tmp_path / name).write_text(*snippets(language))
    output_of("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={tmp_path}/.local")
    output_of("cmake", "--build", "build")
    assert output_of("build/app") == "0.25\n"
