"""A flow-matching action head."""

import weakref
from collections import deque
from typing import Any

import numpy as np

from kernlet import _core
from kernlet._arguments import Array, Tensor, choice, whole
from kernlet._hub import Source, lasting, locate
from kernlet._policy_arguments import flat, policy_options


class FlowHead:
    """From a safetensors file with `flow.*` tensors, a folder with one, or a hub id.

    `weights` is "f32", "bf16" or "int8", and `device` "cpu" or "cuda". Any number of threads may use one
    head. It pickles as its source and options.
    """

    def __init__(self, source: Source, weights: str | None = None, device: str = "cpu") -> None:
        wanted = policy_options("FlowHead", weights, device)
        self._head = _core.FlowHead.load(locate(source, files=["model.safetensors"]), *wanted)
        self._origin = (lasting(source), weights, device)
        #: The lengths of an action and of a condition.
        self.action_size: int = self._head.action_size
        self.condition_size: int = self._head.condition_size
        #: The memory that its matrices take.
        self.weight_bytes: int = self._head.weight_bytes
        # Compiled samplers that are not in use. Threads can take from a deque and add to it at once.
        self._spare: deque[Any] = deque()
        if device == "cuda":
            # Only the first call projects the times, so each of two builds a graph.
            for _ in range(2):
                self.sample(np.zeros(self.condition_size), np.zeros(self.action_size))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._origin

    def __repr__(self) -> str:
        return f"<FlowHead, {self.condition_size} to {self.action_size}>"

    def sample(self, condition: Tensor, noise: Tensor, steps: int = 10, solver: str = "euler") -> Array:
        """Carries `noise` to an action, both [action_size]. `solver` is "euler", "heun" or "rk4"."""
        action, sampler = np.empty(self.action_size, np.float32), self._borrow()
        try:
            sampler.sample(*self._arguments("sample", condition, noise, steps, solver), action)
        finally:
            self._spare.append(sampler)
        return action

    def sampler(
        self, condition: Tensor, noise: Tensor, steps: int = 10, solver: str = "euler"
    ) -> "FlowSampler":
        """The same, a few steps at a time, with the same bits."""
        sampler = FlowSampler(self)
        sampler.start(condition, noise, steps, solver)
        return sampler

    def _borrow(self) -> Any:
        try:
            return self._spare.pop()
        except IndexError:
            return _core.FlowSampler(self._head)

    def _arguments(
        self, operation: str, condition: Tensor, noise: Tensor, steps: int, solver: str
    ) -> tuple[Array, Array, int, Any]:
        return (
            flat(operation, "condition", condition, (self.condition_size,)),
            flat(operation, "noise", noise, (self.action_size,)),
            whole(operation, "steps", steps),
            choice(operation, "solver", solver, _core.Solver),
        )


class FlowSampler:
    """Made by `FlowHead.sampler`."""

    def __init__(self, head: FlowHead) -> None:
        self._head = head
        self._sampler = head._borrow()
        weakref.finalize(self, head._spare.append, self._sampler)

    @property
    def steps_left(self) -> int:
        """How many steps the action still needs."""
        return int(self._sampler.steps_left)

    def start(self, condition: Tensor, noise: Tensor, steps: int = 10, solver: str = "euler") -> None:
        """Begins another action, in the same memory."""
        self._sampler.start(*self._head._arguments("sampler", condition, noise, steps, solver))

    def advance(self, max_steps: int) -> Array | None:
        """Takes up to `max_steps` steps. Gives the action once it is finished, and None until then."""
        action = np.empty(self._head.action_size, np.float32)
        return action if self._sampler.advance(whole("advance", "max_steps", max_steps), action) else None
