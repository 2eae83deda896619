"""A session that tells what the plugin took and left."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kernlet.onnx
from kernlet._arguments import Array
from kernlet.onnx._plugin import PROVIDER


@dataclass(frozen=True)
class Report:
    session: Any
    outputs: list[Any]
    # How many nodes each group has, counted after the runtime's first rewrites.
    groups: list[int]
    # Each has a "name", a "type" and a "reason".
    left: list[dict[str, str]]
    # What ran: "step", "type", how many nodes it "fuses", and the "paths" of its kernels.
    steps: list[dict[str, Any]]


def first_run(model: Any, feeds: dict[str, Array], options: Any = None, claim: str = "faster") -> Report:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.jsonl")
        session = kernlet.onnx.InferenceSession(
            model, options, claim, providers=[(PROVIDER, {"report": path})]
        )
        outputs = session.run(None, feeds)
        lines = [json.loads(line) for line in path.read_bytes().splitlines()]
    groups = [line["taken"] for line in lines if "taken" in line]
    left: Any = next((line["left"] for line in reversed(lines) if "left" in line), [])
    return Report(session, outputs, groups, left, [line for line in lines if "step" in line])
