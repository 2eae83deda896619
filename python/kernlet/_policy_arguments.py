"""The arguments that FlowHead and DiffusionPolicy share."""

from typing import Any

import numpy as np

from kernlet import _core
from kernlet._arguments import Array, Tensor, as_array, choice, float_name
from kernlet._conv import WEIGHT_TYPES
from kernlet._core import Error


def policy_options(operation: str, weights: str | None, device: str) -> tuple[Any, Any]:
    if weights not in [None, *WEIGHT_TYPES]:
        raise Error(f"{operation}: weights is {weights!r:.60}; expected one of {', '.join(WEIGHT_TYPES)}")
    dtype = None if weights is None else WEIGHT_TYPES[weights]
    return dtype, choice(operation, "device", device, _core.Device)


def as_float32(operation: str, name: str, array: Array, kinds: str = "fiu") -> Array:
    """What float32 cannot hold becomes infinite, which the compiled module refuses."""
    if array.dtype == np.float32 and array.flags.aligned:
        return array
    if array.dtype.kind not in kinds and not float_name(array.dtype):
        raise Error(f"{operation}: {name} has type {array.dtype}; expected floats")
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def flat(operation: str, name: str, value: Tensor, shape: tuple[int, ...]) -> Array:
    array = as_array(operation, name, value)
    if array.shape != shape:
        raise Error(f"{operation}: {name} has shape {list(array.shape)}; expected {list(shape)}")
    return as_float32(operation, name, array).ravel()
