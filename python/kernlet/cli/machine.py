"""`kernlet info` and `kernlet check`."""

import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

import kernlet
from kernlet import _core
from kernlet._host import describe_host
from kernlet.cli.options import DeviceName
from kernlet.cli.terminal import note, write

_TRIALS = 12


def _targets(registry: Any) -> dict[str, str]:
    # Each kernel is really called, so this shows where dispatch goes rather than where it should.
    paths = {name: registry.check_kernel(index, 1)[0] for index, (name, _) in enumerate(registry.kernels())}
    return {name: path.split("/")[2] for name, path in paths.items()}


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {each}" for key, each in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def info(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show the CPU and the GPU, the chosen target, the threads, and the target that each kernel reaches."""
    host = describe_host()
    targets, on_cuda = _targets(_core), {} if "unavailable" in host["cuda"] else _targets(_core.cuda)
    if as_json:
        write(
            json.dumps({"version": 1, **host, "kernels": targets, "cuda_kernels": on_cuda}, indent=2) + "\n"
        )
        return
    for key, value in host.items():
        write(f"{key:<18}{_shown(value)}\n")
    for listed in filter(None, (targets, on_cuda)):
        write("\n" + "".join(f"{name:<30}{target}\n" for name, target in listed.items()))


def _check_table(registry: Any, variants: list[str], choose: Callable[[str], object]) -> list[bool]:
    """Prints a row for each kernel, and gives whether it passed."""
    passes = []
    write(f"{'kernel':<30}{'tolerance':>10}" + "".join(f"{variant:>14}" for variant in variants) + "\n")
    for index, (name, tolerance) in enumerate(registry.kernels()):
        errors = []
        for variant in variants:
            choose(variant)
            errors.append(registry.check_kernel(index, _TRIALS)[1])
        passes.append(max(errors) <= tolerance)
        cells = "".join(f"{error:>14.1e}" if error else f"{'exact':>14}" for error in errors)
        write(f"{name:<30}{tolerance or 'exact':>10}{cells}  {'ok' if passes[-1] else 'FAILED'}\n")
    return passes


def check(
    device: Annotated[
        DeviceName | None, typer.Option(help="Check this one alone.", show_default="all that there are")
    ] = None,
) -> None:
    """Check every kernel against its reference, on every target that this CPU has, and on the GPU."""
    passes = []
    if device != DeviceName.cuda:
        passes += _check_table(_core, kernlet.available_isas(), kernlet.set_max_isa)
    if device is None and (reason := describe_host()["cuda"].get("unavailable")):
        note(f"The CUDA kernels were not checked: {reason}")
    elif device != DeviceName.cpu:
        note(f"On {kernlet.cuda.device_info()['name']}:")
        passes += _check_table(_core.cuda, ["cuda"], lambda variant: None)
    if not all(passes):
        raise kernlet.Error(f"{passes.count(False)} kernels differ from their references")
    note(f"All {len(passes)} kernels match their references.")
