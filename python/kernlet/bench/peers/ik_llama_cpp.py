"""ik_llama.cpp, through its llama-bench. That picks its own tokens, times itself and gives no logits."""

import hashlib
import json
import math
import os
import subprocess
from pathlib import Path

from kernlet.bench import peers
from kernlet.bench.case import CannotRun, Case

_VARIABLE = "KERNLET_IK_LLAMA_BENCH"


def _program() -> Path:
    program = Path(os.environ.get(_VARIABLE, ""))
    if not program.is_file():
        raise CannotRun(f"not installed: set {_VARIABLE} to the path of its llama-bench")
    return program.absolute()


def describe() -> dict[str, str]:
    return {"version": f"llama-bench with SHA-256 {hashlib.sha256(_program().read_bytes()).hexdigest()[:12]}"}


def environment(threads: int, hold: str | None) -> dict[str, str]:
    return {}


def hold(target: str) -> bool:
    """It does not say what it was built for."""
    return False


def _run(case: Case, contestant: str, repetitions: int) -> list[float]:
    given, options = case.parameters, peers.options(contestant)
    if "," in given["path"]:
        raise CannotRun("llama-bench splits a model's path at each comma")
    flags = {
        "-m": given["path"],
        "-t": case.threads,
        "-ngl": 0,
        "-r": repetitions,
        "-o": "json",
        "-p": given["prompt"],
    }
    flags |= {"-fa": int("flash" in options), "-rtr": int("repack" in options)}
    flags |= (
        {"-n": 0, "-gp": f"{given['depth']},{given['steps']}"} if given["depth"] else {"-n": given["steps"]}
    )
    command = [str(_program()), *(str(word) for pair in flags.items() for word in pair)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise CannotRun(f"llama-bench exited with {done.returncode}: {done.stderr.strip()[-300:]}")
    # Its library prints among the results.
    samples = done.stdout.partition('"samples_ns": ')[2]
    return [nanoseconds / 1e9 for nanoseconds in json.JSONDecoder().raw_decode(samples)[0]]


def timings(case: Case, contestant: str, warmup: int, repeat: int, max_time: float) -> list[float]:
    samples = _run(case, contestant, warmup + 1)[warmup:]
    if (more := min(repeat, math.ceil(max_time / samples[0])) - 1) > 0:
        samples += _run(case, contestant, warmup + more)[warmup:]
    return samples
