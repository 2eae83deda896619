"""A reply of a real model, with speculation and without. Its prompt is read untimed."""

from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array
from kernlet._hub import locate
from kernlet.bench.case import KERNLET, Case, Prepared, checksum

_MAX_TOKENS = 256


def define(given: dict[str, Any]) -> dict[str, Any]:
    return {}


def stage(case: Case) -> None:
    case.parameters["path"] = str(locate(case.parameters["model"]))


def prepare(case: Case, contestant: str) -> Prepared:
    given = case.parameters
    model = kernlet.LanguageModel(given["path"], given["dtype"])
    messages = [{"role": "user", "content": given["request"]}]

    def reply(max_tokens: int = _MAX_TOKENS) -> Array:
        generation = model.generate(messages, max_tokens, speculate=contestant == KERNLET)
        "".join(generation)
        return np.pad(generation.ids, (0, _MAX_TOKENS - len(generation.ids))).astype(np.float64)

    return Prepared(
        reply, reply, checksum(np.frombuffer(given["request"].encode(), np.uint8)), lambda: reply(1)
    )
