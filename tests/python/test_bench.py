"""The benchmark's bookkeeping. Nothing here depends on how fast anything is."""

import json
import re
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest

import kernlet
from command import run
from kernlet.bench import figures, floors, results, suite, table
from kernlet.bench.case import KERNLET, CannotRun, Case
from kernlet.bench.peers import accelerate
from kernlet.bench.processes import Processes, peer_ceiling
from kernlet.bench.runner import Runner
from kernlet.bench.workloads import matmul
from kernlet.cli.bench_run import _rerun_misses


class ScriptedProcesses:
    """Stands in for the workers. `peers` has each one's output, and what it answers besides."""

    reports_amx = False

    def __init__(self, scratch, ceilings, peers):
        self.scratch, self.host = scratch, {"last_level_cache": 1}
        self.ceilings, self.peers = iter(ceilings), peers

    def own_job(self, kind, threads, device, copies, read_bytes):
        self.last_ceiling = next(self.ceilings)
        return {"rates": {"bytes": self.last_ceiling}, "copies": copies}

    def job(self, kind, contestant, threads, **details):
        given = {"output": 1.0, "exact": True, "checksum": "0", "held": True} | self.peers.get(contestant, {})
        if "cannot_run" in given:
            return given
        answer = {"checksum": given["checksum"], "exact": given["exact"]}
        if kind == "output":
            np.save(details["outputs"][0], [given["output"]])
        else:
            answer |= {"samples": [given.get("seconds", self.last_ceiling)], "path": ""}
        return {"cases": [answer], "held": given["held"]}


def measure(tmp_path, peers, ceilings=(1, 1, 1, 1)):
    case = Case("case", "json", 1, {}, tuple(name for name in peers if name != KERNLET), tolerance=0.01)
    return Runner(ScriptedProcesses(tmp_path, ceilings, peers), {}).measure([case], suite.Sampling(0, 1, 0))[
        0
    ]


def test_a_round_is_redone_when_the_ceiling_moves_and_the_order_alternates(tmp_path):
    result = measure(tmp_path, {"peer": {}}, [100, 101, 60, 61, 62])
    assert result["results"][KERNLET]["samples"] == [100, 60, 61]
    assert [entry["order"][0] for entry in result["rounds"] if entry["kept"]] == [KERNLET, "peer", KERNLET]


def test_disturbed_probes_do_not_lower_the_ceiling(tmp_path):
    assert measure(tmp_path, {"peer": {}}, [100, 110, 101, 100])["ceilings"] == {"bytes": 110}


@pytest.mark.parametrize("output", [1.1, np.nan])
def test_nothing_is_timed_if_outputs_differ(tmp_path, output):
    assert "outputs differ" in measure(tmp_path, {"peer": {"output": output}}, [])["wrong"]


def test_a_peer_that_differs_from_the_rest_is_left_out(tmp_path):
    result = measure(tmp_path, {"odd": {"output": 2.0}, "peer": {}})
    assert figures.timed_peers(result) == ["peer"]
    assert "outputs differ" in result["results"]["odd"]["cannot_run"]


def test_contestants_must_have_had_the_same_inputs(tmp_path):
    with pytest.raises(kernlet.Error, match="peer was not given the same inputs"):
        measure(tmp_path, {"peer": {"checksum": "1"}})


@pytest.mark.parametrize(("flaw", "label"), [({"exact": False}, "saturates"), ({"held": False}, "not held")])
def test_a_labelled_peer_is_reported_but_no_floor_rests_on_it(tmp_path, flaw, label):
    result = measure(tmp_path, {"fast": {"seconds": 0.5} | flaw, "fair": {"seconds": 2}})
    assert figures.ratio(result) == 2
    assert f"0.50x fast ({label})" in table.row(result, True).notes
    alone = measure(tmp_path, {"fast": {"seconds": 0.5} | flaw})
    assert figures.ratio(alone) == 0.5
    ((text, holds),) = floors.verdicts([suite.Floor("all", "", 1, 1)], [alone])
    assert holds and "not gated" in text


def test_pytorch_stands_in_only_where_no_other_peer_can_and_counts_toward_no_floor(tmp_path):
    assert figures.timed_peers(measure(tmp_path, {"pytorch": {}, "peer": {}})) == ["peer"]
    assert "wrong" in measure(tmp_path, {"peer": {"output": 2.0}, "pytorch": {}})
    result = measure(tmp_path, {"peer": {"cannot_run": "no kernel"}, "pytorch": {"seconds": 0.01}})
    assert (figures.ratio(result), figures.labels(result, "pytorch")) == (0.01, ["stands in"])
    assert floors.misses(suite.Floor("all", "", worst=0.9), [result]) == []


def test_kernlet_itself_may_not_saturate(tmp_path):
    assert (
        "not exact" in measure(tmp_path, {KERNLET: {"exact": False}, "peer": {"exact": False}}, [])["wrong"]
    )


def test_a_machine_that_never_settles_is_flagged(tmp_path):
    result = measure(tmp_path, {"peer": {}}, [1, 2] * 4)
    assert "a ceiling moved 100%" in table.row(result, True).notes


def test_a_flagged_case_also_has_the_ratio_of_its_fastest_samples(tmp_path):
    peers = {"lucky": {"seconds": 1}, "unlucky": {"seconds": 2}, "inexact": {"seconds": 0.1, "exact": False}}
    result = measure(tmp_path, {KERNLET: {"seconds": 2}} | peers, [1, 2] * 4)
    result["results"][KERNLET]["p10"], result["results"]["unlucky"]["p10"] = 1, 0.9
    row = table.row(result, True)
    assert row.ratio == "0.50x" and "0.90x at p10" in row.notes


@pytest.mark.parametrize(
    ("variant", "asked", "flags", "expected"),
    [
        ("avx2-base", True, "avx2 avx512f", ("avx2-base", False)),
        ("avx2-base", True, "avx2 avx_vnni", ("avx2-base", False)),
        ("avx2-base", True, "avx2", (None, False)),
        ("avx2-base", False, "avx2 avx_vnni", (None, False)),
        ("avx2-vnni", True, "avx2 avx_vnni", (None, False)),
        ("avx2-vnni", True, "avx2 avx_vnni avx512f", ("avx2-vnni", False)),
        ("avx512-bf16", False, "avx512f amx_tile", ("avx512-bf16", True)),
        ("neon-dotprod", True, "neon-base neon-dotprod", (None, False)),
        ("neon-dotprod", True, "neon-base neon-dotprod neon-i8mm", ("neon-dotprod", False)),
    ],
)
def test_peers_are_held_to_a_ceiling_and_kept_off_amx(variant, asked, flags, expected):
    assert peer_ceiling(variant, asked, set(flags.split())) == expected


@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_host_does_not_label_the_peers_of_a_gpu(tmp_path, monkeypatch, on_gpu):
    monkeypatch.setattr("kernlet.bench.processes.proc_field", lambda *_: "avx amx_tile")
    monkeypatch.setenv("KERNLET_IK_LLAMA_BENCH", __file__)  # a peer that nothing can hold
    assert Processes("portable", tmp_path, on_gpu).job("describe", "ik_llama.cpp")["held"] == on_gpu


def test_the_suites_have_their_cases():
    names = {name: [case.name for case in suite.load(name, [1, 2]).cases] for name in suite.NAMES}
    assert {name: len(set(cases)) for name, cases in names.items()} == {
        "activations": 432,
        "attention": 104,
        "binary": 560,
        "conv": 64,
        "llm": 80,
        "matmul": 214,
        "movement": 18,
        "norms": 162,
        "onnx": 1393,
        "policy": 34,
        "quant": 104,
        "speculation": 8,
    }
    for name, cases in names.items():
        for floor in suite.load(name, [1]).floors:
            assert any(re.search(floor.filter, case) for case in cases), floor


def results_with(name, pattern, gains):
    """A suite's cases, whose better peer takes `gains` times as long."""
    cases = [case for case in suite.load(name, [1, 2]).cases if re.search(pattern, case.name)]
    return [
        asdict(case) | {"results": {KERNLET: {"median": 1}, "slow": {"median": 9}, "best": {"median": gain}}}
        for case, gain in zip(cases, gains, strict=True)
    ]


def verdicts(name, measured):
    return [verdict.holds for verdict in floors.verdicts(suite.load(name, [1]).floors, measured)]


@pytest.mark.parametrize(
    ("phase", "gains", "holds"),
    [
        ("decode64@4096", [1.26] * 11 + [0.96], True),
        ("decode64@4096", [1.24] * 7 + [5] * 5, False),
        ("decode64@4096", [5] * 11 + [0.94], False),
        ("decode16x8", [2.6] * 12, True),
        ("decode16x8", [2.4] * 12, False),
    ],
)
def test_a_speed_floor_is_on_the_median_and_the_worst_case(phase, gains, holds):
    assert verdicts("llm", results_with("llm", f"/q.*/{phase}/", gains)) == [holds]


@pytest.mark.parametrize(
    ("upstream", "fork", "expected"),
    [(1.8, 1.2, [True, True]), (1.6, 2, [False, True]), (2, 1, [True, False])],
)
def test_a_floor_that_names_a_peer_is_on_that_ones_best_settings(upstream, fork, expected):
    measured = results_with("llm", "/q.*/prompt512/", [0.1] * 12)
    for result in measured:
        timed = {"llama.cpp": 9, "llama.cpp+flash": upstream, "ik_llama.cpp": fork, "ik_llama.cpp+flash": 9}
        result["results"] |= {name: {"median": median} for name, median in timed.items()}
    assert verdicts("llm", measured) == expected


def test_a_peer_that_gives_no_output_cannot_vouch_for_kernlets(tmp_path):
    assert "wrong" in measure(tmp_path, {"peer": {"output": 2.0}, "ik_llama.cpp": {}})
    result = measure(tmp_path, {"peer": {}, "ik_llama.cpp": {"output": 2.0, "checksum": "1", "seconds": 0.5}})
    assert figures.best_peer(result) == "ik_llama.cpp"


def test_a_missing_peer_is_never_a_win():
    measured = results_with("llm", "/q.*/decode64@4096/", [2] * 12)
    measured[0]["results"] = {KERNLET: {"median": 1}, "best": {"cannot_run": "not installed"}}
    assert figures.ratio(measured[0]) is None
    assert verdicts("llm", measured) == [False]


@pytest.mark.parametrize(("peak", "holds"), [(1.31e9, True), (1.33e9, False)])
def test_the_memory_floor(peak, holds):
    (result,) = results_with("llm", "1b/q8_0/peak-memory", [1])
    result["parameters"] |= {"file_bytes": 1e9, "kv_bytes": 2e7}
    result["results"][KERNLET]["median"] = peak
    assert verdicts("llm", [result]) == [holds]


@pytest.mark.parametrize(("share", "holds"), [(0.91, True), (0.89, False)])
def test_a_floor_also_holds_near_the_machines_ceiling(share, holds):
    (result,) = results_with("matmul", "f64/square/512.*t1", [0.5])
    result |= {"path": "", "ceilings": {"f32_flops": 2 * result["work"]["f64_flops"] / share, "bytes": 1e12}}
    assert verdicts("matmul", [result]) == [holds]


@pytest.mark.parametrize(("reruns", "holds"), [([0.8, 0.8, 0.86], True), ([0.8, 0.8, 0.8], False)])
def test_one_case_misses_only_if_its_reruns_do(reruns, holds):
    measured = results_with("matmul", "/f32/square/.*t1", [0.8] + [1] * 5)
    measured[0]["reruns"] = results_with("matmul", "/f32/square/(64|128|256)x.*t1", reruns)
    assert verdicts("matmul", measured) == [holds]


def test_a_case_that_misses_twice_is_rerun_alone():
    pattern = "/f32/square/(64|128|256)x.*t1"
    measured = results_with("matmul", pattern, [0.8, 0.8, 1])
    again = {result["name"]: result for result in results_with("matmul", pattern, [0.8, 0.8, 1])}
    sizes = []

    def measure(group, sampling, progress):
        sizes.append(len(group))
        return [again[case.name] for case in group]

    _rerun_misses(SimpleNamespace(measure=measure), suite.load("matmul", [1]), measured)
    assert sizes == [2, 1, 1, 1, 1]
    assert [len(result.get("reruns", [])) for result in measured] == [3, 3, 0]


@pytest.mark.parametrize(("copy", "expected"), [({}, [True]), ({"copy_bytes": 1e9}, [True, False])])
def test_the_skinny_floor_skips_what_dram_bounds(copy, expected):
    (result,) = results_with("matmul", "/f32/few-rows/1x4096.*t1", [0.98])
    result |= {"path": "", "ceilings": {"f32_flops": 1e12, "bytes": 1e9} | copy}
    assert verdicts("matmul", [result]) == expected


def saved_run(path, seconds):
    """`seconds` has each case's time, and its peer's."""
    cases = [
        {
            "name": name,
            "work": {},
            "measure": "seconds",
            "results": {KERNLET: {"median": own}, "peer": {"median": peer}},
        }
        for name, (own, peer) in seconds.items()
    ]
    results.save(
        {"machine": "shared", "host": {"cpu": "A", "isa_variant": "avx2-base"}, "cases": cases}, path
    )
    return path


def test_a_comparison_finds_what_slowed_down_by_more_than_its_peer(tmp_path):
    old = saved_run(tmp_path / "old.json", {"same": (1, 1), "slower": (1, 1), "busy": (1, 1), "gone": (1, 1)})
    new = saved_run(tmp_path / "new.json", {"same": (1.05, 1), "slower": (1.2, 1), "busy": (2, 2)})
    output, _ = run("bench", "--compare", old, new, "--gate", status=1)
    assert [line.split()[0] for line in output.splitlines() if "WORSE" in line] == ["slower"]
    assert re.search("gone .* not compared", output)
    run("bench", "--compare", new, old, "--gate")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_open_as_an_editor_saves_them(tmp_path, encoding):
    old = saved_run(tmp_path / "old.json", {"case": (1, 1)})
    (tmp_path / "new.json").write_text(
        json.dumps(json.loads(old.read_text()), indent=2), encoding, newline="\r\n"
    )
    assert results.compare(old, tmp_path / "new.json") == results.compare(old, old)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:40], "is not a result"),
        (lambda text: "[" * 100_000, "is not a result"),
        (lambda text: "[]", "is not a result"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace('"median": 1', '"median": 0'), "not a positive number"),
        (lambda text: text.replace("results", "other"), "'results' is missing"),
        (lambda text: text.replace('"case"', '"other"'), "no case in common"),
    ],
    ids=range(7),
)
def test_a_damaged_result_is_refused(tmp_path, change, message):
    old = saved_run(tmp_path / "old.json", {"case": (1, 1)})
    (tmp_path / "new.json").write_text(change(old.read_text()))
    with pytest.raises(kernlet.Error, match=message):
        results.compare(old, tmp_path / "new.json")


def test_a_gpus_floor_is_on_eager_pytorch_and_its_census_adds_up():
    (result,) = results_with("policy", "cuda/flow", [1])
    result["results"] = {
        name: {"median": cost, "p99": cost, "samples": [cost]}
        for name, cost in {KERNLET: 1, "pytorch+primary": 2.1, "pytorch+primary+graph": 0.9}.items()
    }
    assert verdicts("policy", [result]) == [True]
    assert (
        table.row(result, False)[3:4] == ("0.90x",)
        and "2.10x pytorch+primary;" in table.row(result, False).notes
    )
    result["results"]["pytorch+primary"]["median"] = 1.9
    assert verdicts("policy", [result]) == [False]

    result["census"] = [
        {"path": "combine", "launches": 6, "seconds": 6e-6, "weight_bytes": 0},
        {"path": "linear", "launches": 2, "seconds": 1e-5, "weight_bytes": 3e6},
    ]
    assert table.census(result) == [
        ("linear", "2", "10.00 us", "5.00 us", "3.0 MB"),
        ("combine", "6", "6.00 us", "1.00 us", ""),
        ("all", "8", "16.00 us", "2.00 us", "3.0 MB"),
    ]


@pytest.mark.parametrize("system", ["darwin", "linux"])
def test_accelerate_is_a_peer_on_a_mac_alone(system, monkeypatch):
    monkeypatch.setattr("sys.platform", system)
    assert ("accelerate" in suite.load("matmul", [1]).cases[0].peers) == (system == "darwin")


def test_accelerate_is_given_the_same_products_and_is_never_another_blas(monkeypatch):
    kinds = "f(32|64)/(square/64x|transpose-ab|bias-column|batch)"
    cases = [case for case in suite.load("matmul", [1]).cases if re.search(kinds, case.name)]
    assert len(cases) >= 5
    for case in cases:
        own, theirs = (matmul.prepare(case, who).output() for who in (KERNLET, "accelerate"))
        assert np.linalg.norm(own - theirs) < case.tolerance * np.linalg.norm(own), case.name
    monkeypatch.setattr(np, "show_config", lambda mode: {"Build Dependencies": {"blas": {"name": "mkl"}}})
    with pytest.raises(CannotRun, match="built on mkl"):
        accelerate.describe()
