"""`kernlet bench`."""

import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import kernlet
from kernlet import Error
from kernlet.bench import results, suite
from kernlet.bench.suite import Suite
from kernlet.cli.bench_run import run_suites
from kernlet.cli.options import DeviceName
from kernlet.cli.terminal import write

# The others download models, or need PyTorch.
_BY_DEFAULT = [name for name in suite.NAMES if name not in ("onnx", "policy", "speculation")]


def _select(
    name: str | None, pattern: str, threads: str | None, model: str | None, dtype: str | None, device: str
) -> dict[str, Suite]:
    if name is not None and name not in suite.NAMES:
        raise Error(f"there is no suite {name!r}; expected one of {', '.join(suite.NAMES)}")
    if model is not None and name not in (None, "llm"):
        raise Error("--model is for the llm suite")
    if device == "cuda" and (name != "policy" or threads is not None):
        raise Error("--device cuda is for the policy suite, and takes no --threads")
    if threads is not None and not re.fullmatch(r"[1-9]\d{0,3}(,[1-9]\d{0,3})*", threads):
        raise Error(f"--threads is {threads!r}; expected numbers such as 1,2")
    counts = sorted({1, kernlet.threads()} if threads is None else set(map(int, threads.split(","))))
    try:
        wanted = re.compile(pattern)
    except re.error as error:
        raise Error(f"--filter is not a regular expression: {error}") from None
    chosen = {}
    for each in [name] if name else ["llm"] if model else _BY_DEFAULT:
        whole = suite.load(each, counts, model)
        cases = [
            case
            for case in whole.cases
            if case.device == device
            and wanted.search(case.name)
            and (dtype is None or case.parameters["dtype"] == dtype.lower())
        ]
        if cases:
            # Starting PyTorch takes longer than a GPU's cases do.
            together = len(cases) if device == "cuda" else whole.sampling.together
            chosen[each] = replace(whole, cases=cases, sampling=replace(whole.sampling, together=together))
    if not chosen:
        raise Error(f"no case matches --filter and --dtype; their names look like {whole.cases[0].name}")
    return chosen


def bench(
    name: Annotated[
        str | None,
        Argument(
            metavar="[SUITE]",
            help=f"One of {', '.join(suite.NAMES)}.",
            show_default="all but onnx, policy and speculation",
        ),
    ] = None,
    pattern: Annotated[str, Option("--filter", help="Run the cases whose names match this expression.")] = "",
    threads: Annotated[
        str | None, Option(help="Thread counts, such as 1,2.", show_default="1 and all")
    ] = None,
    isa: Annotated[str | None, Option(help="A ceiling for Kernlet and its peers, such as avx2-base.")] = None,
    device: Annotated[DeviceName, Option(help="For policy: where the models run.")] = DeviceName.cpu,
    model: Annotated[str | None, Option(help="For llm: a model, or the shape 135m, 1b, 8b or olmoe.")] = None,
    out: Annotated[Path, Option(help="The folder for the results.")] = Path("bench-results"),
    dtype: Annotated[str | None, Option(help="Run one type, such as f32, u8s8 or q4_0.")] = None,
    warmup: Annotated[int | None, Option(min=0, help="Untimed calls in each round.")] = None,
    repeat: Annotated[int | None, Option(min=1, help="The most samples in each round.")] = None,
    max_time: Annotated[
        float | None, Option(min=0, help="Seconds after which a round takes no more samples.")
    ] = None,
    rounds: Annotated[int, Option(min=3, help="Rounds of samples; take more on a busy machine.")] = 3,
    gate: Annotated[
        bool, Option("--gate", help="Exit with 1 if a floor fails, or a compared case got worse.")
    ] = False,
    dedicated: Annotated[
        bool, Option("--dedicated", help="Record that nothing else uses this machine.")
    ] = False,
    compare: Annotated[
        tuple[Path, Path] | None, Option(metavar="OLD NEW", help="Run nothing, and compare two JSON results.")
    ] = None,
) -> None:
    """Measure Kernlet beside oneDNN, OpenBLAS, ONNX Runtime and llama.cpp."""
    if compare:
        lines, worse = results.compare(*compare)
        write("".join(f"{line}\n" for line in lines))
        if gate and worse:
            raise Error("a case got worse")
        return
    given: dict[str, Any] = {"warmup": warmup, "repeat": repeat, "max_time": max_time, "rounds": rounds}
    given = {key: value for key, value in given.items() if value is not None}
    suites = {
        key: replace(each, sampling=replace(each.sampling, **given))
        for key, each in _select(name, pattern, threads, model, dtype, device).items()
    }
    run_suites(suites, out / f"{name or 'all'}-{datetime.now():%Y%m%d-%H%M%S}.json", isa, gate, dedicated)
