"""Made-up inputs for a model, to compare and time it with."""

from typing import Any

import numpy as np

from kernlet._arguments import Array
from kernlet._core import Error

_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_TAKEN = {
    "float16",
    "float32",
    "float64",
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
# Under any vocabulary's size.
_TOKEN_IDS = 100


def _axes_implied(arguments: list[Any], sizes: dict[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    """One input's shape gives the named axes that it shares with others."""
    return {
        axis: (size,)
        for each in arguments
        for axis, size in zip(each.shape, sizes.get(each.name, ()), strict=False)
        if isinstance(axis, str)
    }


def _shape(argument: Any, sizes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    if argument.name in sizes:
        return sizes[argument.name]
    axes = [(axis,) if isinstance(axis, int) else sizes.get(axis, ()) for axis in argument.shape]
    if any(len(axis) != 1 for axis in axes):
        example = "x".join(str(axis[0]) if len(axis) == 1 else "1" for axis in axes)
        named = [name for name, axis in zip(argument.shape, axes, strict=True) if name and len(axis) != 1]
        flags = " ".join(f"--shape {name}=1" for name in dict.fromkeys(named))
        raise Error(
            f"the input {argument.name} has shape {argument.shape}; give its sizes, as in "
            + (flags or f"--shape {argument.name}={example}")
        )
    return tuple(axis[0] for axis in axes)


def _values(argument: Any, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    element = argument.type.removeprefix("tensor(").removesuffix(")")
    if (name := _NUMPY_NAMES.get(element, element)) not in _TAKEN:
        raise Error(f"the input {argument.name} has type {argument.type}, for which no values can be made up")
    if "mask" in argument.name:
        return np.ones(shape, name)
    if name.startswith("float"):
        return np.asarray(random.standard_normal(shape), name)
    return np.asarray(
        random.integers(0, _TOKEN_IDS if argument.name.endswith("input_ids") else 2, shape), name
    )


def made_up_inputs(session: Any, sizes: dict[str, tuple[int, ...]]) -> dict[str, Array]:
    """`sizes` has an input's shape by its name, or an axis's size by its symbol."""
    arguments = session.get_inputs()
    known = {name for each in arguments for name in (each.name, *each.shape) if isinstance(name, str)}
    if unknown := sizes.keys() - known:
        raise Error(f"the model has no input or axis {min(unknown)!r}; it has {', '.join(sorted(known))}")
    for axis in sizes.keys() - {each.name for each in arguments}:
        if len(sizes[axis]) != 1:
            raise Error(f"{axis} is an axis, which takes one size, as in --shape {axis}=1")
    sizes = _axes_implied(arguments, sizes) | sizes
    random = np.random.default_rng(0)
    return {each.name: _values(each, _shape(each, sizes), random) for each in arguments}
