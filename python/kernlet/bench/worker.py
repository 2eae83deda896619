"""One job in a process of its own, since an idle peer's threads may keep spinning."""

import json
import resource
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import kernlet
from kernlet import _core
from kernlet._host import describe_host, proc_field
from kernlet.bench import llama_cpp_peer
from kernlet.bench.case import KERNLET, CannotRun, Case, Prepared

# Past twice any last-level cache in a desktop or a two-core virtual machine.
_READ_BYTES = 512 << 20


def _peak_bytes() -> int:
    # On Linux getrusage would also count the parent's memory from before the exec.
    if peak := proc_field("self/status", "VmHWM"):
        return int(peak.split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _timings(prepared: Prepared, warmup: int, repeat: int, max_time: float) -> list[float]:
    for _ in range(warmup):
        prepared.reset()
        prepared.call()
    samples: list[float] = []
    while not samples or (len(samples) < repeat and sum(samples) < max_time):
        prepared.reset()
        start = time.perf_counter()
        prepared.call()
        samples.append(time.perf_counter() - start)
    return samples


def _run_case(job: dict[str, Any]) -> dict[str, Any]:
    case = Case(**job["case"])
    prepared: Prepared = import_module(f"kernlet.bench.{case.suite}").prepare(case, job["contestant"])
    if job["kind"] == "output":
        np.save(job["output"], prepared.output())
        return {}
    if case.measure == "seconds":
        samples = _timings(prepared, job["warmup"], job["repeat"], job["max_time"])
    else:
        prepared.call()
        samples = [time.time() - job["started"] if case.measure == "start-up" else _peak_bytes()]
    return {"samples": samples, "path": kernlet.last_path()}


def run(job: dict[str, Any]) -> dict[str, Any]:
    if job["kind"] == "peer":
        return llama_cpp_peer.describe()
    if job["kind"] == "host":
        return describe_host()
    if job.get("contestant", KERNLET) == KERNLET:
        kernlet.set_threads(job["threads"])
    if job["kind"] == "ceilings":
        return dict(zip(("f32_flops", "int8_ops", "bytes"), _core.measure_ceilings(_READ_BYTES), strict=True))
    return _run_case(job)


if __name__ == "__main__":
    try:
        answer = run(json.loads(sys.argv[1]))
    except (CannotRun, kernlet.Error) as error:
        answer = {"cannot_run": str(error)}
    Path(sys.argv[2]).write_text(json.dumps(answer))
