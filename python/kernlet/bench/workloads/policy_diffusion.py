"""Diffusion Policies that LeRobot saves with random weights, under DDIM in 10 steps."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array
from kernlet.bench import peers
from kernlet.bench.case import KERNLET, CannotRun, Case, Prepared, checksum
from kernlet.bench.peers.lerobot_policy import LeRobot
from kernlet.bench.peers.onnx_graph import session_options, stock_session
from kernlet.bench.workloads.cache import cached_file

_STEPS = 10
_PUSHT = {"observation.image": [3, 96, 96], "observation.state": [2], "action": [2]}
_PUSHT_SETTINGS = {
    "crop_shape": (84, 84),
    "use_group_norm": True,
    "use_separate_rgb_encoder_per_camera": False,
}
_ARM = {f"observation.images.{name}": [3, 480, 640] for name in ("top", "wrist")}
_ARM |= {"observation.state": [6], "action": [6]}
# Each is the shapes, and what differs from the defaults of LeRobot 0.6.
_POLICIES: dict[str, tuple[dict[str, list[int]], dict[str, Any]]] = {
    "pusht-h16": (_PUSHT, _PUSHT_SETTINGS | {"horizon": 16, "n_action_steps": 8}),
    "pusht-h64": (_PUSHT, _PUSHT_SETTINGS | {"horizon": 64, "n_action_steps": 32}),
    "two-cameras": (_ARM, {"horizon": 64, "n_action_steps": 32}),
}


def _inputs(policy: str) -> tuple[Array, Array, dict[str, Array]]:
    """Noise, a condition and an observation."""
    (shapes, settings), random = _POLICIES[policy], np.random.default_rng(0)
    observation: dict[str, Array] = {
        key: random.integers(0, 256, (*shape[1:], 3), np.uint8) for key, shape in shapes.items() if shape[1:]
    }
    width = shapes["observation.state"][0] + 64 * len(observation)
    observation["observation.state"] = random.standard_normal(shapes["observation.state"], np.float32)
    noise = random.standard_normal((settings["horizon"], *shapes["action"]), np.float32)
    return noise, random.standard_normal(2 * width, np.float32), observation


def stage(case: Case) -> None:
    given = case.parameters
    shapes, settings = _POLICIES[given["policy"]]

    def create(folder: Path) -> None:
        sampling = {"noise_scheduler_type": "DDIM", "num_inference_steps": _STEPS}
        LeRobot()("create", str(folder), shapes, settings | sampling)

    def export(path: Path) -> None:
        theirs = LeRobot()
        theirs("load", given["path"], 1)
        theirs("export_unet", str(path), *_inputs(given["policy"])[:2])

    try:
        given["path"] = str(cached_file(f"{given['policy']}-v1", create))
        if "onnxruntime" in case.peers:
            given["export"] = str(cached_file(f"{given['policy']}-unet-v1.onnx", export))
    except CannotRun as error:
        raise kernlet.Error(f"bench: LeRobot makes the checkpoint of {case.name}; {error}") from None
    if given["call"] != "act":
        stored = Path(given["path"], "model.safetensors").stat().st_size
        # Of the file, the image encoder's 45 MB and FiLM's 30 MB are not read at every step.
        case.work["footprint"] = (stored - 75e6) * {"f32": 1, "bf16": 0.5, "int8": 0.25}[given["dtype"]]
        case.work["bytes"] = case.work["footprint"] * (_STEPS if given["call"] == "sample" else 1)


@cache
def _lerobot() -> LeRobot:
    """One for all the cases of a process."""
    return LeRobot()


def _methods(case: Case, contestant: str) -> Callable[..., Any]:
    """Something that calls a policy's method by its name."""
    given = case.parameters
    if contestant == KERNLET:
        policy = kernlet.DiffusionPolicy(given["path"], given["dtype"], case.device)
        return lambda method, *arguments: getattr(policy, method)(*arguments)
    if peers.library(contestant) == "lerobot":
        theirs = _lerobot()
        theirs("load", given["path"], case.threads, case.device, peers.options(contestant))
        return theirs
    session = stock_session(given["export"], session_options(case.threads))
    return lambda _, x, timestep, condition: session.run(
        None, {"x": x[None], "timestep": np.array([timestep]), "condition": condition[None]}
    )[0][0]


def prepare(case: Case, contestant: str) -> Prepared:
    noise, condition, observation = _inputs(case.parameters["policy"])
    method, run = case.parameters["call"], _methods(case, contestant)
    summed = checksum(noise, condition, *observation.values())
    if method != "act":
        call = partial(run, method, *((noise, 50, condition) if method == "denoise" else (condition, noise)))
        return Prepared(call, call, summed)

    def act(times: int) -> Array:
        return np.stack([run("act", observation, noise) for _ in range(times)])

    # A chunk's calls run from the second of one chunk to the first of the next, which plans.
    if times := case.parameters.get("chunk"):
        act(1)
        return Prepared(partial(act, times), partial(act, times), summed)
    return Prepared(partial(act, 1), partial(act, 8), summed, partial(run, "reset"))
