"""`kernlet onnx`: what the plugin makes of a model."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import numpy as np
import typer

import kernlet
from kernlet.cli import options
from kernlet.cli.terminal import write
from kernlet.onnx._inputs import made_up_inputs
from kernlet.onnx._plugin import runtime
from kernlet.onnx._report import Report, first_run

_ROUNDS = 3
_SECONDS_A_ROUND = 0.25
# An idle pool spins for a while, and would slow the other session down.
_SETTLING_SECONDS = 0.1


class Claim(StrEnum):
    faster = "faster"
    all = "all"


def _parse_sizes(given: list[str]) -> dict[str, tuple[int, ...]]:
    sizes = {}
    for text in given:
        if not (found := re.fullmatch(r"(.+)=([0-9]{1,9}(?:[x,][0-9]{1,9})*)", text)):
            raise kernlet.Error(
                f"--shape is {text!r}; expected INPUT=1x128 or AXIS=128, with sizes under a billion"
            )
        sizes[found[1]] = tuple(map(int, re.split("[x,]", found[2])))
    return sizes


def _nodes(report: Report) -> str:
    left = defaultdict[tuple[str, str], list[str]](list)
    for node in report.left:
        left[node["type"], node["reason"]].append(node["name"])
    taken, groups = sum(report.groups), len(report.groups)
    lines = [f"Taken: {taken} of {taken + len(report.left)} nodes, in {groups} group{'s' * (groups != 1)}"]
    steps = Counter((step["type"], step["fuses"], " + ".join(step["paths"])) for step in report.steps)
    for (kind, fused, paths), count in steps.most_common():
        label = f"{kind} of {fused} nodes" if fused > 1 else kind
        lines.append(f"{count:6}  {label:44} {paths or 'no kernel needed'}")
    lines.append(f"Left to ONNX Runtime: {len(report.left)}")
    lines += [
        f"{len(names):6}  {kind:44} {reason} ({names[0]}{', ...' * (len(names) > 1)})"
        for (kind, reason), names in left.items()
    ]
    return "".join(f"{line}\n" for line in lines)


def _largest_difference(ours: list[Any], theirs: list[Any]) -> float:
    """Over the outputs that are tensors of numbers. A NaN on one side alone makes it NaN."""
    gaps = [0.0]
    for own, other in zip(ours, theirs, strict=True):
        if isinstance(own, np.ndarray) and own.dtype != object:
            differs = (own != other) & ((own == own) | (other == other))
            gaps.append(np.abs(own[differs].astype(float) - other[differs]).max(initial=0))
    return float(np.max(gaps))


def _median_seconds(calls: list[Callable[[], object]]) -> list[float]:
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for call, own in zip(calls, samples, strict=True):
            time.sleep(_SETTLING_SECONDS)
            call()
            deadline = time.perf_counter() + _SECONDS_A_ROUND
            while (start := time.perf_counter()) < deadline:
                call()
                own.append(time.perf_counter() - start)
    return [median(own) for own in samples]


def _inspect(model: Path, sizes: dict[str, tuple[int, ...]], claim: Claim, threads: int) -> None:
    settings = runtime().SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 4
    stock = runtime().InferenceSession(model, settings, ["CPUExecutionProvider"], enable_fallback=0)
    feeds = made_up_inputs(stock, sizes)
    expected = stock.run(None, feeds)
    report = first_run(model, feeds, settings, claim.value)
    write(_nodes(report))
    write(f"Largest difference in an output: {_largest_difference(report.outputs, expected):.2g}\n")
    theirs, ours = _median_seconds([lambda: stock.run(None, feeds), lambda: report.session.run(None, feeds)])
    write(f"ONNX Runtime: {theirs * 1e3:.3f} ms\nWith Kernlet: {ours * 1e3:.3f} ms, {theirs / ours:.2f}x\n")


def onnx(
    model: Annotated[Path, typer.Argument(help="An .onnx file.", exists=True, dir_okay=False)],
    shape: Annotated[
        list[str] | None, typer.Option(help="INPUT=1x128, or AXIS=128 for a dynamic axis. May be repeated.")
    ] = None,
    claim: Annotated[
        Claim, typer.Option(help="Take the nodes that gain, or all that can be.")
    ] = Claim.faster,
    threads: options.Threads = None,
) -> None:
    """Show what the ONNX Runtime plugin takes of a model, what it leaves and why, and both timings."""
    kernlet.isa()
    kernlet.onnx.library_path()
    # They have no common base but Exception.
    native = vars(runtime().capi.onnxruntime_pybind11_state).values()
    errors: tuple[type[Exception], ...] = (
        RuntimeError,
        ValueError,
        *(kind for kind in native if isinstance(kind, type) and issubclass(kind, Exception)),
    )
    try:
        _inspect(model, _parse_sizes(shape or []), claim, threads or kernlet.threads())
    except errors as error:
        raise kernlet.Error(f"{model}: {str(error).strip()}") from None
