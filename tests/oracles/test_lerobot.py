"""Checkpoints that LeRobot writes, against what LeRobot makes of them. `make lerobot` installs it."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import kernlet
from comparisons import gaussian
from kernlet._hub import locate
from kernlet.bench.peers.lerobot_policy import LeRobot

PREFIX = Path(__file__).parents[2] / ".venv" / "lerobot"
PYTHON = os.environ.get("KERNLET_LEROBOT_PYTHON", str(PREFIX / "bin" / "python"))

STATES = {"observation.state": [5], "observation.environment_state": [4], "action": [3]}
# Out of alphabetical order, since the file's order is what counts.
CAMERAS = {
    "observation.images.wrist": [3, 75, 98],
    "observation.state": [5],
    "observation.images.top": [3, 75, 98],
}
CAMERAS |= {"action": [3]}
SMALL = {"down_dims": (32, 64, 136), "horizon": 16, "n_action_steps": 4, "num_inference_steps": 10}
DDIM = {"noise_scheduler_type": "DDIM"}
SHARED = {"use_group_norm": True, "use_separate_rgb_encoder_per_camera": False}
SEPARATE = {"use_group_norm": False, "use_separate_rgb_encoder_per_camera": True}

IN_BOTH = {
    "states-ddpm-100": (STATES, {"num_inference_steps": None}),
    "states-ddim": (STATES, DDIM | {"num_inference_steps": 7}),
    "cameras-ddpm": (CAMERAS, SHARED | {"crop_shape": (68, 93)}),
    "cameras-ddim": (CAMERAS | STATES, SEPARATE | DDIM | {"crop_shape": None}),
    "one-level": (STATES, {"down_dims": (48,), "kernel_size": 3, "n_groups": 4, "n_obs_steps": 1}),
    "shift-only": (STATES, {"use_film_scale_modulation": False, "n_obs_steps": 3, "n_action_steps": 2}),
    "sample-ddpm": (
        STATES,
        {"prediction_type": "sample", "beta_schedule": "linear", "clip_sample_range": 0.5},
    ),
    "sample-ddim": (STATES, DDIM | {"prediction_type": "sample", "beta_schedule": "scaled_linear"}),
    "unclipped": (
        STATES,
        DDIM | {"clip_sample": False, "beta_schedule": "linear", "num_train_timesteps": 50},
    ),
    "deviations": (STATES, {"normalization_mapping": dict.fromkeys(["STATE", "ENV", "ACTION"], "MEAN_STD")}),
}
IN_NEWER = {
    "shrunk": (CAMERAS, DDIM | {"resize_shape": (40, 45), "crop_ratio": 0.9}),
    "stretched": (CAMERAS, SHARED | {"resize_shape": (100, 70), "vision_backbone": "resnet34"}),
    "quantiles": (STATES, {"normalization_mapping": {"STATE": "QUANTILE10", "ACTION": "QUANTILES"}}),
}


@pytest.fixture(scope="module")
def older():
    found = LeRobot(PYTHON, str(PREFIX / "older"))
    assert found("version").startswith("0.3.")
    return found


@pytest.fixture(scope="module")
def newer():
    found = LeRobot(PYTHON)
    assert found("version").startswith("0.6.")
    return found


def observation_at(tick, inputs):
    random, observation = np.random.default_rng(tick), {}
    for key, shape in inputs.items():
        if len(shape) == 1:
            observation[key] = random.standard_normal(shape, np.float32)
        else:
            # Blocks of one colour, so that the keypoints move.
            blocks = random.integers(0, 200, (shape[1] // 9 + 1, shape[2] // 9 + 1, 3), np.uint8)
            image = blocks.repeat(9, 0).repeat(9, 1)[: shape[1], : shape[2]]
            image = image + random.integers(0, 56, image.shape, np.uint8)
            observation[key] = image if tick % 2 else np.float32(image.transpose(2, 0, 1) / 255)
    return observation


def compare(theirs, folder, device, ticks, action_scale=1):
    theirs("load", str(folder), kernlet.threads())
    ours, config = (
        kernlet.DiffusionPolicy(folder, device=device),
        json.loads((folder / "config.json").read_text()),
    )
    chunk, condition = (ours.horizon, ours.action_size), gaussian(ours.condition_size)
    steps = config["num_inference_steps"] or config["num_train_timesteps"]
    noise, draws = gaussian(*chunk), gaussian(steps, *chunk)
    for timestep in (0, 17, config["num_train_timesteps"] - 1):
        assert (
            abs(
                ours.denoise(noise, timestep, condition) - theirs("denoise", noise, timestep, condition)
            ).max()
            < 1e-4
        )
    assert abs(ours.sample(condition, noise, draws) - theirs("sample", condition, noise, draws)).max() < 2e-3
    for tick in range(ticks):
        if tick == 10:
            ours.reset()
            theirs("reset")
        arguments = observation_at(tick, ours.inputs), gaussian(*chunk, seed=tick), draws
        assert abs(ours.act(*arguments) - theirs("act", *arguments)).max() < 2e-3 * action_scale, tick


@pytest.mark.parametrize(
    ("version", "name"),
    [*(("older", name) for name in IN_BOTH), *(("newer", name) for name in IN_BOTH | IN_NEWER)],
)
def test_a_policy_that_lerobot_wrote(request, version, name, device, tmp_path):
    theirs = request.getfixturevalue(version)
    shapes, settings = (IN_BOTH | IN_NEWER)[name]
    theirs("create", str(tmp_path), shapes, SMALL | settings)
    assert (tmp_path / "policy_preprocessor.json").exists() == (version == "newer")
    compare(theirs, tmp_path, device, 12)


def test_the_published_pusht_policy(older, device):
    try:
        folder = locate("lerobot/diffusion_pusht", files=["config.json", "model.safetensors"])
    except kernlet.Error as error:
        pytest.skip(str(error))
    # Its actions are pixels, from 0 to 512.
    compare(older, folder, device, 3, 256)
