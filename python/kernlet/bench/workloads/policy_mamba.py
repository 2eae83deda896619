"""Mamba-130M with random weights: `prompt` tokens in one call, then `decoded` one by one."""

from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array
from kernlet.bench import peers
from kernlet.bench.case import KERNLET, Case, Prepared, checksum
from kernlet.bench.peers.llama_cpp import LlamaSession
from kernlet.bench.peers.transformers_models import GraphedSession, TransformersSession
from kernlet.bench.workloads.cache import cached_file
from kernlet.bench.workloads.random_heads import MAMBA_130M, write_mamba_folder, write_mamba_gguf


def stage(case: Case) -> None:
    if "llama.cpp" in case.peers:
        path = file = cached_file("mamba-130m-v1.gguf", lambda path: write_mamba_gguf(path, MAMBA_130M))
    else:
        path = cached_file("mamba-130m-v1", lambda path: write_mamba_folder(path, MAMBA_130M))
        file = path / "model.safetensors"
    case.parameters["path"] = str(path)
    if decoded := case.parameters.get("decoded"):
        case.work["footprint"] = file.stat().st_size
        case.work["bytes"] = decoded * case.work["footprint"]


def prepare(case: Case, contestant: str) -> Prepared:
    path, prompt, decoded = (case.parameters.get(key, 0) for key in ("path", "prompt", "decoded"))
    ids = np.random.default_rng(0).integers(0, 50000, prompt + decoded, np.int32)
    session: Any
    if contestant == KERNLET:
        session = kernlet.LanguageModel(
            path, None, case.parameters.get("precision", "exact"), case.device
        ).session()
    elif contestant == "llama.cpp":
        session = LlamaSession(path, len(ids), case.threads, False)
    else:
        kind = GraphedSession if "graph" in peers.options(contestant) else TransformersSession
        session = kind(path, case.threads, case.device)

    def call() -> None:
        if prompt:
            session.feed(ids[:prompt])
        for position in range(prompt, len(ids)):
            session.feed(ids[position : position + 1])

    def output() -> Array:
        return np.stack([session.feed(ids[:32]).copy(), session.feed(ids[32:33])])

    return Prepared(call, output, checksum(ids), session.reset)
