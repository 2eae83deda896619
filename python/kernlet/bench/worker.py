"""One job in a process of its own, since an idle peer's threads may keep spinning."""

import json
import resource
import sys
import time
from importlib import import_module
from itertools import repeat as times
from pathlib import Path
from typing import Any

import numpy as np

import kernlet
from kernlet import _core
from kernlet._host import describe_host, proc_field
from kernlet.bench import peers
from kernlet.bench.case import KERNLET, CannotRun, Case, Prepared

# Short calls are timed in runs of this long, which hides the clock's own cost.
_SAMPLE_SECONDS = 0.002
# And are warmed up for this long, so that threads have started and the core has sped up.
_WARM_SECONDS = 0.02
# Twenty times an H100's L2.
_GPU_READ_BYTES = 1 << 30


def _peak_bytes() -> int:
    # On Linux getrusage would also count the parent's memory from before the exec.
    if peak := proc_field("self/status", "VmHWM"):
        return int(peak.split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _seconds_per_call(prepared: Prepared, calls: int) -> float:
    if prepared.reset:
        prepared.reset()
    call = prepared.call
    start = time.perf_counter()
    for _ in times(None, calls):
        call()
    return (time.perf_counter() - start) / calls


def _timings(prepared: Prepared, warmup: int, repeat: int, max_time: float) -> list[float]:
    warm = [_seconds_per_call(prepared, 1) for _ in range(warmup)]
    deadline = time.perf_counter() + _WARM_SECONDS - sum(warm[1:])
    while warm and warm[-1] < _WARM_SECONDS and time.perf_counter() < deadline:
        warm.append(_seconds_per_call(prepared, 1))
    calls = max(1, round(_SAMPLE_SECONDS / min(warm))) if warm and not prepared.reset else 1
    samples: list[float] = []
    while not samples or (len(samples) < repeat and sum(samples) * calls < max_time):
        samples.append(_seconds_per_call(prepared, calls))
    return samples


def _census(prepared: Prepared) -> list[dict[str, Any]]:
    if prepared.reset:
        prepared.reset()
    keys = ("path", "launches", "seconds", "weight_bytes")
    return [dict(zip(keys, entry, strict=True)) for entry in _core.cuda.census(prepared.call)]


def _run_case(job: dict[str, Any], index: int) -> dict[str, Any]:
    case = Case(**job["cases"][index])
    try:
        if peers.times_itself(contestant := job["contestant"]):
            if job["kind"] == "output":
                return {"exact": True}
            sampling = job["warmup"], job["repeat"], job["max_time"]
            return {"samples": peers.module(contestant).timings(case, contestant, *sampling)}
        prepared: Prepared = import_module(case.workload).prepare(case, contestant)
    except CannotRun as error:
        return {"cannot_run": str(error)}
    answer: dict[str, Any] = {"checksum": prepared.checksum}
    if job["kind"] == "output":
        np.save(job["outputs"][index], prepared.output())
        answer["exact"] = prepared.is_exact()
    elif case.measure == "seconds":
        answer["samples"] = _timings(prepared, job["warmup"], job["repeat"], job["max_time"])
        if contestant == KERNLET and case.device == "cuda":
            answer["census"] = _census(prepared)
    else:
        prepared.call()
        answer["samples"] = [time.time() - job["started"] if case.measure == "start-up" else _peak_bytes()]
    return answer | ({"path": prepared.path()} if contestant == KERNLET else {})


def run(job: dict[str, Any]) -> dict[str, Any]:
    kind, contestant = job["kind"], job["contestant"]
    if contestant == KERNLET:
        kernlet.set_threads(job["threads"])
    held = job["hold"] is None or (job["can_hold"] and peers.module(contestant).hold(job["hold"]))
    if kind == "describe":
        return (
            describe_host() if contestant == KERNLET else peers.module(contestant).describe() | {"held": held}
        )
    if kind == "ceilings" and job["device"] == "cuda":
        return {
            "rates": {"bytes": _core.cuda.measure_bandwidth(_GPU_READ_BYTES)},
            "copies": [0] * len(job["copies"]),
        }
    if kind == "ceilings":
        rates = dict(
            zip(("f32_flops", "int8_ops", "bytes"), _core.measure_ceilings(job["read_bytes"]), strict=True)
        )
        return {"rates": rates, "copies": [size and _core.measure_copy(size) for size in job["copies"]]}
    return {"cases": [_run_case(job, index) for index in range(len(job["cases"]))], "held": held}


if __name__ == "__main__":
    try:
        result = run(json.load(sys.stdin))
    except (CannotRun, kernlet.Error) as failure:
        result = {"cannot_run": str(failure)}
    Path(sys.argv[1]).write_text(json.dumps(result))
