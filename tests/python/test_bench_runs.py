"""Whole runs of the benchmark, in real processes."""

import json
from pathlib import Path

import openpyxl
import pytest

import kernlet
import rigged_workload
from checkpoints import Checkpoint
from command import run
from kernlet.bench.case import KERNLET, Case
from kernlet.bench.speed_chart import speeds, write_speed_chart
from kernlet.bench.suite import Floor, Sampling, Suite
from kernlet.cli.bench_run import run_suites


def test_a_run_records_its_samples_path_and_machine(tmp_path):
    path = Checkpoint.random("llama").as_gguf().save(tmp_path / "tiny.gguf")
    flags = "--filter decode64/ --threads 1 --isa portable --repeat 2 --max-time 60 --rounds 4"
    output, _ = run("bench", "llm", "--model", path, "--out", tmp_path, *flags.split())
    assert "llm/tiny.gguf/as-stored/decode64/t1" in output

    saved = json.loads(next(tmp_path.glob("llm-*.json")).read_text())
    (case,) = saved["cases"]
    assert (saved["version"], saved["machine"], saved["host"]["isa"]) == (1, "shared", "portable")
    assert case["path"] == "linear/f32/portable/stream"
    assert len(case["results"][KERNLET]["samples"]) == 8
    assert all(("median" in entry) != ("cannot_run" in entry) for entry in case["results"].values())


def test_a_wrong_kernel_and_a_slowed_one_are_both_reported(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PYTHONPATH", str(Path(rigged_workload.__file__).parent))
    monkeypatch.setattr("kernlet.bench.floors.RERUNS", 1)
    monkeypatch.setattr("kernlet.bench.runner._MAX_REDOS", 0)
    cases = [
        Case(name, "rigged_workload", 1, {"fault": fault}, ("rigged_workload",), work=work, tolerance=1e-9)
        for name, fault in [("=right|<b>", "slow peer"), ("wrong", "wrong"), ("slowed", "slow")]
        for work in [{"f64_flops": 8192.0, "bytes": 4096.0}]
    ]
    suite = Suite(cases, [Floor("all", "", worst=0.85)], Sampling(0, 3, 1, together=3))
    with pytest.raises(kernlet.Error, match="a result is wrong"):
        run_suites({"rigged": suite}, tmp_path / "run.json", None, gate=True, dedicated=False)

    verdicts = [line for line in capfd.readouterr().out.splitlines() if line.startswith("MISSED")]
    assert len(verdicts) == 2
    assert "wrong: wrong result beside rigged_workload: outputs differ" in verdicts[0]
    assert verdicts[1].endswith("under it: slowed")
    right, wrong, slowed = json.loads((tmp_path / "run.json").read_text())["cases"]
    assert KERNLET not in wrong["results"], "a wrong kernel was timed"
    assert (len(slowed["reruns"]), "reruns" in right) == (1, False)

    page = (tmp_path / "run.md").read_text()
    places = [page.index(text) for text in ("## Wrong", "| wrong", "## \\<0.5x", "| slowed", "## \\>=1.0x")]
    assert places == sorted(places)
    assert r"| =right\|\<b\> |" in page
    names = openpyxl.load_workbook(tmp_path / "run.xlsx")["Cases"]["A"][1:]
    assert [(cell.value, cell.data_type) for cell in names] == [
        ("wrong", "s"),
        ("slowed", "s"),
        ("=right|<b>", "s"),
    ]
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


def test_a_missing_peer_is_named_with_its_remedy_and_fails_the_gate(tmp_path):
    for package in ("onnx", "scipy_openblas32"):
        (tmp_path / f"{package}.py").write_text("raise ImportError")
    flags = "--filter f16/few-rows/1x64x64 --threads 1 --repeat 1 --gate"
    output, errors = run(
        "bench",
        "matmul",
        "--out",
        tmp_path,
        *flags.split(),
        status=1,
        environment={"PYTHONPATH": str(tmp_path)},
    )
    assert "pip install scipy-openblas32" in errors
    assert "pip install onnxruntime" in errors
    assert "MISSED: f16: no peer ran 1 of its cases" in output


def test_the_speed_chart_takes_each_peer_at_its_best_fair_setting(tmp_path):
    seconds = {KERNLET: 1, "llama.cpp": 4, "llama.cpp+flash": 2, "llama.cpp+amx": 0.5, "ik_llama.cpp": 8}
    case = {
        "name": "llm/$_{.gguf$/as-stored/prompt512/t2",
        "threads": 2,
        "parameters": {"shape": "$_{.gguf$", "dtype": "as-stored", "prompt": 512, "depth": 0},
        "work": {"tokens": 512},
        "results": {
            name: {"median": time, "labels": ["AMX"] * ("amx" in name)} for name, time in seconds.items()
        },
    }
    assert speeds(case) == {KERNLET: 512, "llama.cpp": 256, "ik_llama.cpp": 64}
    host = {"cpu": "A", "isa_variant": "avx2-base"}
    assert write_speed_chart({"host": host, "cases": [case]}, tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    alone = case | {"results": {KERNLET: {"median": 1}}}
    assert not write_speed_chart({"host": host, "cases": [alone]}, tmp_path / "none.png")
