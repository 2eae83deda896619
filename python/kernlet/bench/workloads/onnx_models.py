"""Whole ONNX models. A shape is batch x tokens, or batch x the side of an image."""

from typing import Any

from kernlet.bench.case import Case, Prepared
from kernlet.bench.peers.onnx_graph import session_options
from kernlet.bench.workloads.onnx_exports import example_inputs, model_file
from kernlet.bench.workloads.onnx_sessions import prepare_session
from kernlet.bench.workloads.operators import sizes


def define(given: dict[str, Any]) -> dict[str, Any]:
    # The first is a cosine of 0.999.
    return {"measure": given["measure"], "tolerance": 0.045 if given["dtype"] == "u8s8" else 1e-4}


def stage(case: Case) -> None:
    case.parameters["path"] = str(model_file(case.parameters["model"]))


def prepare(case: Case, contestant: str) -> Prepared:
    given = case.parameters
    feeds = example_inputs(given["model"], *sizes(given["shape"]))
    return prepare_session(
        case, contestant, given["path"], session_options(case.threads), feeds, is_whole=True
    )
