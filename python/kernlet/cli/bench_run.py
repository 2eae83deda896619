"""One run of `kernlet bench`: measuring its suites, showing progress, and writing the results."""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from kernlet import Error, _core
from kernlet.bench import floors, peers, reports, results, table
from kernlet.bench.processes import Processes
from kernlet.bench.roofline import write_roofline
from kernlet.bench.runner import Runner, groups
from kernlet.bench.speed_chart import write_speed_chart
from kernlet.bench.suite import Suite
from kernlet.cli.terminal import note, progress_bar, write


def _is_on_gpu(suites: dict[str, Suite]) -> bool:
    return any(case.device == "cuda" for each in suites.values() for case in each.cases)


def _describe_run(processes: Processes, suites: dict[str, Suite], dedicated: bool) -> dict[str, Any]:
    host = processes.host
    note(f"{host['cpu']}, {host['isa_variant']}")
    if _is_on_gpu(suites):
        if "unavailable" in host["cuda"]:
            raise Error(f"cuda: {host['cuda']['unavailable']}")
        note(host["cuda"]["name"])
    names = {peers.library(peer) for each in suites.values() for case in each.cases for peer in case.peers}
    found = {name: processes.job("describe", name) for name in sorted(names)}
    for name, peer in found.items():
        unheld = "" if peer.get("held", True) else f"; not held to {processes.hold}, so no floor rests on it"
        note(f"{name}: {peer.get('cannot_run') or peer['version']}{unheld}")
    return {
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "machine": "dedicated" if dedicated else "shared",
        "host": host,
        "library_sha256": hashlib.sha256(Path(_core.__file__).read_bytes()).hexdigest(),
        "spin_policy": "each library's default",
        "peers": found,
        "peers_held_to": processes.hold,
        "sampling": {name: asdict(each.sampling) for name, each in suites.items()},
        "cases": [],
    }


def _rerun_misses(runner: Runner, each: Suite, measured: list[dict[str, Any]]) -> None:
    cases = {case.name: case for case in each.cases}
    for attempt in range(floors.RERUNS):
        missed = {
            result["name"]: result for floor in each.floors for result in floors.misses(floor, measured)
        }
        # A case can leave its process at a lower clock for the next, so one that misses twice runs alone.
        together = 1 if attempt else each.sampling.together
        for group in groups([cases[name] for name in missed], together):
            with progress_bar(f"Rerun {attempt + 1} of cases under their floor") as progress:
                for again in runner.measure(group, each.sampling, progress):
                    missed[again["name"]].setdefault("reruns", []).append(again)


def _write_reports(run: dict[str, Any], verdicts: list[floors.Verdict], path: Path) -> None:
    reports.write_markdown(run, verdicts, path.with_suffix(".md"))
    writers: dict[str, Callable[[Path], object]] = {
        ".xlsx": lambda target: reports.write_workbook(run, verdicts, target),
        ".png": lambda target: write_roofline(run["cases"], target) or write_speed_chart(run, target),
    }
    for suffix, writer in writers.items():
        try:
            writer(path.with_suffix(suffix))
        except ModuleNotFoundError as error:
            note(f"No {suffix} file was written: pip install {str(error.name).partition('.')[0]}")
    others = [suffix for suffix in (".md", *writers) if path.with_suffix(suffix).exists()]
    note(f"Results are in {path}, and beside it as {', '.join(others)}")


def run_suites(suites: dict[str, Suite], path: Path, isa: str | None, gate: bool, dedicated: bool) -> None:
    total = sum(len(each.cases) for each in suites.values())
    with tempfile.TemporaryDirectory() as scratch:
        processes = Processes(isa, Path(scratch), _is_on_gpu(suites))
        run = _describe_run(processes, suites, dedicated)
        runner = Runner(
            processes,
            {name: peer["cannot_run"] for name, peer in run["peers"].items() if "cannot_run" in peer},
        )
        measured = run["cases"]
        results.save(run, path)
        write(f"{table.HEADER}\n")
        for each in suites.values():
            for group in groups(each.cases, each.sampling.together):
                with progress_bar(f"{len(measured)} of {total} cases done; the next") as progress:
                    measured += runner.measure(group, each.sampling, progress)
                write("".join(f"{table.row(result, not dedicated)}\n" for result in measured[-len(group) :]))
                results.save(run, path)
            if gate:
                _rerun_misses(runner, each, measured)
                results.save(run, path)

    write("".join(table.census_text(result) for result in measured if "census" in result))
    verdicts = floors.verdicts([floor for each in suites.values() for floor in each.floors], measured)
    write("\n" + "".join(f"{line}\n" for line in table.summary(measured, verdicts)))
    _write_reports(run, verdicts, path)
    if any("wrong" in result for result in measured):
        raise Error("a result is wrong")
    if gate and not all(verdict.holds for verdict in verdicts):
        raise Error("a floor does not hold")
