"""A flow head with random weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array
from kernlet.bench import peers
from kernlet.bench.case import KERNLET, Case, Prepared, checksum
from kernlet.bench.peers import pytorch
from kernlet.bench.peers.cuda_graph import on_device
from kernlet.bench.workloads.cache import cached_file
from kernlet.bench.workloads.random_heads import flow_tensors, save_tensors

_ACTION, _CONDITION = 32, 768

Velocity = Callable[[Any, float], Any]


def _tensors() -> dict[str, Array]:
    return flow_tensors(_ACTION, _CONDITION, hidden=256, time=128, layers=4)


def torch_head(
    torch: Any, tensors: dict[str, Array], dtype: Any, device: str = "cpu"
) -> Callable[[Any], Velocity]:
    """The head's definition: from a condition to its velocity at x and a time."""
    weights = {name[5:-7]: torch.from_numpy(values).to(device, dtype) for name, values in tensors.items()}
    layers = [weights[f"layers.{index}"] for index in range(len(weights) - 4)]
    half, silu = weights["time_proj"].shape[1] // 2, torch.nn.functional.silu
    frequencies = 10000 ** (-torch.arange(half, dtype=dtype, device=device) / half)

    def velocity(of_condition: Any, x: Any, time: float) -> Any:
        angles = time * frequencies
        offset = torch.addmv(of_condition, weights["time_proj"], torch.cat([angles.sin(), angles.cos()]))
        hidden = silu(torch.addmv(offset, weights["in_proj"], x))
        for layer in layers:
            hidden = silu(layer @ hidden)
        return weights["out_proj"] @ hidden

    return lambda condition: partial(velocity, weights["cond_proj"] @ condition)


def stage(case: Case) -> None:
    path = cached_file("flow-head-v1.safetensors", lambda path: save_tensors(_tensors(), path))
    case.parameters["path"] = str(path)


def prepare(case: Case, contestant: str) -> Prepared:
    random, steps = np.random.default_rng(1), case.parameters["steps"]
    condition, noise = (random.standard_normal(size, np.float32) for size in (_CONDITION, _ACTION))
    if contestant == KERNLET:
        head = kernlet.FlowHead(case.parameters["path"], case.parameters["dtype"], case.device)
        call = partial(head.sample, condition, noise, steps)
    else:
        torch = pytorch.for_inference(case.threads, case.device)
        head_in_torch = torch_head(torch, _tensors(), torch.float32, case.device)

        def sample(given: Any, x: Any) -> Any:
            velocity = head_in_torch(given)
            for step in range(steps):
                x = x.add(velocity(x, step / steps), alpha=1 / steps)
            return x

        call = partial(
            on_device(torch, sample, case.device, "graph" in peers.options(contestant)), condition, noise
        )

    # With a reset, each call is timed alone, as a 99th percentile needs.
    return Prepared(call, call, checksum(condition, noise), lambda: None)
