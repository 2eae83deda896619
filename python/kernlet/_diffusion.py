"""LeRobot's Diffusion Policy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernlet import _core
from kernlet._arguments import Array, Tensor, as_array, choice, optional_whole, whole
from kernlet._core import Error
from kernlet._hub import Source, lasting, locate
from kernlet._policy_arguments import as_float32, flat, policy_options

_FILES = ["config.json", "model.safetensors", "policy_*processor*"]
_NOTHING = np.empty(0, np.float32)


def _seed(operation: str, seed: int | None) -> int | None:
    return None if seed is None else whole(operation, "seed", seed, bits=65) % 2**64


def _observed(key: str, value: Tensor) -> Array:
    array = as_array("act", repr(key), value)
    if not 1 <= array.ndim <= 4:
        raise Error(f"act: {key!r} has shape {list(array.shape)}; expected a vector or an image")
    if array.ndim == 1:
        return as_float32("act", repr(key), array)
    return array if array.dtype == np.uint8 else as_float32("act", repr(key), array, "f")


class DiffusionPolicy:
    """From a folder as LeRobot saved it, or a hub id. `weights` is "f32", "bf16" or "int8".

    `device` is "cpu" or "cuda".
    It keeps one episode's history, and serves one thread at a time. A call that fails leaves it as it was.
    It pickles as its source and options, so a copy starts a new episode.
    """

    def __init__(self, source: Source, weights: str | None = None, device: str = "cpu") -> None:
        wanted = policy_options("DiffusionPolicy", weights, device)
        self._policy = _core.DiffusionPolicy.load(locate(source, files=_FILES), *wanted)
        self._origin = (lasting(source), weights, device)
        info = self._policy.info
        #: The keys that `act` needs, each with its shape: [size], or [3, height, width] for a camera.
        self.inputs: dict[str, tuple[int, ...]] = {each.key: tuple(each.shape) for each in info.inputs}
        #: A chunk is [horizon, action_size], and a condition [condition_size].
        self.horizon: int = info.horizon
        self.action_size: int = info.action_size
        self.condition_size: int = info.condition_size
        #: How many observations a chunk is planned from, and how many of its actions are used.
        self.observation_steps: int = info.observation_steps
        self.action_steps: int = info.action_steps
        #: The memory that its matrices and convolutions take.
        self.weight_bytes: int = info.weight_bytes
        self._chunk = (self.horizon, self.action_size)
        self._keys = {key for each in info.inputs for key in (each.key, *each.other_keys)}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._origin

    def __repr__(self) -> str:
        size = self.weight_bytes / 1e6
        return f"<DiffusionPolicy, chunks of {self.horizon} x {self.action_size}, {size:.0f} MB>"

    @property
    def queued_actions(self) -> int:
        """How many more calls to `act` come before one that plans."""
        return int(self._policy.queued_actions)

    def denoise(self, x: Tensor, timestep: int, condition: Tensor) -> Array:
        """One run of the U-Net, on x [horizon, action_size] and condition [condition_size]."""
        out = np.empty(self._chunk, np.float32)
        self._policy.denoise(
            flat("denoise", "x", x, self._chunk),
            whole("denoise", "timestep", timestep),
            flat("denoise", "condition", condition, (self.condition_size,)),
            out.ravel(),
        )
        return out

    def sample(
        self,
        condition: Tensor,
        noise: Tensor | None = None,
        step_noise: Tensor | None = None,
        steps: int | None = None,
        scheduler: str | None = None,
        seed: int | None = None,
    ) -> Array:
        """A whole chunk, [horizon, action_size], still normalized.

        `noise` is the starting sample, and `step_noise`, [steps, horizon, action_size], replaces DDPM's
        draws. `steps` and `scheduler`, "ddpm" or "ddim", are by default the checkpoint's.
        """
        out = np.empty(self._chunk, np.float32)
        self._policy.sample(
            flat("sample", "condition", condition, (self.condition_size,)),
            self._sampling("sample", noise, step_noise, steps, scheduler),
            _seed("sample", seed),
            out.ravel(),
        )
        return out

    def act(
        self,
        observation: Mapping[str, Tensor],
        noise: Tensor | None = None,
        step_noise: Tensor | None = None,
        *,
        steps: int | None = None,
        scheduler: str | None = None,
    ) -> Array:
        """From a raw observation to the next raw action. When none are queued, it plans as `sample` does.

        An image is uint8 [height, width, 3], or floats [3, height, width] from 0 to 1.
        """
        if not isinstance(observation, Mapping):
            raise Error(f"act: the observation is a {type(observation).__name__}; expected a dict")
        keys = [key for key in observation if isinstance(key, str) and key.isprintable()]
        # The others are passed only for an error to list.
        values = [_observed(key, observation[key]) if key in self._keys else _NOTHING for key in keys]
        action = np.empty(self.action_size, np.float32)
        self._policy.act(keys, values, self._sampling("act", noise, step_noise, steps, scheduler), action)
        return action

    def reset(self, seed: int | None = None) -> None:
        """Forgets the history and the queued actions. A seed makes the new episode's draws repeatable."""
        self._policy.reset(_seed("reset", seed))

    def _sampling(
        self,
        operation: str,
        noise: Tensor | None,
        step_noise: Tensor | None,
        steps: int | None,
        scheduler: str | None,
    ) -> Any:
        draws = _NOTHING
        if step_noise is not None:
            draws = as_array(operation, "step_noise", step_noise)
            draws = flat(operation, "step_noise", draws, (max((1, *draws.shape[:1])), *self._chunk))
        named = scheduler.lower() if isinstance(scheduler, str) else scheduler
        return _core.Sampling(
            _NOTHING if noise is None else flat(operation, "noise", noise, self._chunk),
            draws,
            optional_whole(operation, "steps", steps),
            None if named is None else choice(operation, "scheduler", named, _core.Scheduler),
        )
