"""The benchmark's bookkeeping. Nothing here depends on how fast anything is."""

import json
from dataclasses import asdict

import numpy as np
import pytest

import kernlet
from checkpoints import Checkpoint
from command import run
from kernlet.bench import llm, report
from kernlet.bench.case import KERNLET, Case
from kernlet.bench.runner import Runner, Settings


def test_a_run_records_its_samples_path_and_machine(tmp_path):
    path = Checkpoint.random("llama").as_gguf().save(tmp_path / "tiny.gguf")
    flags = "--filter decode64/ --threads 1 --isa portable --repeat 2 --max-time 60"
    output, _ = run("bench", "llm", "--model", path, "--out", tmp_path, *flags.split())
    assert "llm/tiny.gguf/as-stored/decode64/t1" in output

    saved = json.loads(next(tmp_path.glob("llm-*.json")).read_text())
    (case,) = saved["cases"]
    assert (saved["version"], saved["machine"], saved["host"]["isa"]) == (1, "shared", "portable")
    assert case["path"] == "linear/f32/portable/stream"
    assert len(case["results"][KERNLET]["samples"]) == 6
    assert all(("median" in entry) != ("cannot_run" in entry) for entry in case["results"].values())


class ScriptedRunner(Runner):
    """Stands in for the worker processes."""

    def __init__(self, scratch, ceilings, peer_output):
        super().__init__(Settings(0, 1, 0, None), scratch)
        self.ceilings, self.peer_output = iter(ceilings), peer_output

    def job(self, kind, **details):
        if kind == "ceilings":
            self.last_ceiling = next(self.ceilings)
            return {"bytes": self.last_ceiling}
        if kind == "output":
            np.save(details["output"], [1.0 if details["contestant"] == KERNLET else self.peer_output])
            return {}
        return {"samples": [self.last_ceiling], "path": ""}


CASE = Case("case", "quant", 1, {}, ("peer",), tolerance=0.01)


def test_a_round_is_redone_when_the_ceiling_moves_and_the_order_alternates(tmp_path):
    result = ScriptedRunner(tmp_path, [100, 101, 60, 61, 62], 1.0).measure(CASE)
    assert result["results"][KERNLET]["samples"] == [100, 60, 61]
    assert [entry["order"][0] for entry in result["rounds"] if entry["kept"]] == [KERNLET, "peer", KERNLET]


@pytest.mark.parametrize("peer_output", [1.1, np.nan])
def test_nothing_is_timed_if_outputs_differ(tmp_path, peer_output):
    with pytest.raises(kernlet.Error, match="outputs differ"):
        ScriptedRunner(tmp_path, [], peer_output).measure(CASE)


def results_with(phase, gains):
    """The gated cases of a phase, whose better peer takes `gains` times as long."""
    cases = [
        case for case in llm.cases([1, 2], None) if f"/{phase}/" in case.name and "bf16" not in case.name
    ]
    return [
        asdict(case) | {"results": {KERNLET: {"median": 1}, "slow": {"median": 9}, "best": {"median": gain}}}
        for case, gain in zip(cases, gains, strict=True)
    ]


@pytest.mark.parametrize(
    ("phase", "gains", "holds"),
    [
        ("prompt512", [1.21] * 11 + [0.91], True),
        ("prompt512", [1.19] * 7 + [5] * 5, False),
        ("prompt512", [5] * 11 + [0.89], False),
        ("decode64", [0.96] * 12, True),
        ("decode64", [0.94] * 12, False),
    ],
)
def test_a_speed_floor_is_on_the_median_and_the_worst_case(phase, gains, holds):
    assert [verdict for _, verdict in report.floors(results_with(phase, gains))] == [holds]


def test_a_missing_peer_is_never_a_win():
    results = results_with("prompt512", [2] * 12)
    results[0]["results"] = {KERNLET: {"median": 1}, "best": {"cannot_run": "not installed"}}
    assert report.ratio(results[0]) is None
    assert [verdict for _, verdict in report.floors(results)] == [False]


@pytest.mark.parametrize(("peak", "holds"), [(1.31e9, True), (1.33e9, False)])
def test_the_memory_floor(peak, holds):
    result = results_with("peak-memory", [1] * 6)[-1]
    result["parameters"] |= {"file_bytes": 1e9, "kv_bytes": 2e7}
    result["results"][KERNLET]["median"] = peak
    assert [verdict for _, verdict in report.floors([result])] == [holds]
