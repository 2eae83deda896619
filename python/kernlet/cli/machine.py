"""`kernlet info` and `kernlet check`."""

import json
from typing import Annotated

import typer

import kernlet
from kernlet import _core
from kernlet._host import describe_host
from kernlet.cli.terminal import note, write

_TRIALS = 12


def info(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show the CPU, the chosen target, the threads, and the target that each kernel reaches."""
    host = describe_host()
    # Each kernel is really called, so this shows where dispatch goes rather than where it should.
    paths = {name: _core.check_kernel(index, 1)[0] for index, (name, _) in enumerate(_core.kernels())}
    targets = {name: path.split("/")[2] for name, path in paths.items()}
    if as_json:
        write(json.dumps({"version": 1, **host, "kernels": targets}, indent=2) + "\n")
        return
    for key, value in host.items():
        write(f"{key:<18}{', '.join(map(str, value)) if isinstance(value, list) else value}\n")
    write("\n" + "".join(f"{name:<30}{target}\n" for name, target in targets.items()))


def check() -> None:
    """Check every kernel against its reference, on every target that this CPU has."""
    variants = kernlet.available_isas()
    failures = 0
    write(f"{'kernel':<30}{'tolerance':>10}" + "".join(f"{variant:>14}" for variant in variants) + "\n")
    for index, (name, tolerance) in enumerate(_core.kernels()):
        errors = []
        for variant in variants:
            kernlet.set_max_isa(variant)
            errors.append(_core.check_kernel(index, _TRIALS)[1])
        passed = max(errors) <= tolerance
        failures += not passed
        cells = "".join(f"{error:>14.1e}" if error else f"{'exact':>14}" for error in errors)
        write(f"{name:<30}{tolerance or 'exact':>10}{cells}  {'ok' if passed else 'FAILED'}\n")
    if failures:
        raise kernlet.Error(f"{failures} kernels differ from their references")
    note(f"All {len(_core.kernels())} kernels match their references.")
