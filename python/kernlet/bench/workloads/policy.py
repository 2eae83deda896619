"""Mamba and the policy heads. A case's `model` names the module that has its `stage` and `prepare`."""

from importlib import import_module
from typing import Any

from kernlet.bench.case import Case, Prepared

# Peers run in f32, so the last two are mostly the rounding of Kernlet's weights.
_TOLERANCES = {"f32": 1e-3, "bf16": 2e-2, "int8": 5e-2}


def _module(case: Case) -> Any:
    return import_module(f"{__name__}_{case.parameters['model']}")


def define(given: dict[str, Any]) -> dict[str, Any]:
    tokens = given.get("prompt", 0) + given.get("decoded", 0)
    tolerance = given.get("tolerance", _TOLERANCES[given["dtype"]])
    return {"work": {"tokens": float(tokens)} if tokens else {}, "tolerance": tolerance}


def stage(case: Case) -> None:
    _module(case).stage(case)


def prepare(case: Case, contestant: str) -> Prepared:
    prepared: Prepared = _module(case).prepare(case, contestant)
    return prepared
