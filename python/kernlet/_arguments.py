"""Turns what callers pass into what the compiled module takes."""

import numbers
import operator
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kernlet import _core
from kernlet._core import Error

Array: TypeAlias = NDArray[Any]
# A NumPy array, or any CPU tensor with __dlpack__.
Tensor: TypeAlias = Any


FLOAT_NAMES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
TYPE_NAMES = FLOAT_NAMES | {
    "float64": "f64",
    "int8": "i8",
    "uint8": "u8",
    "int32": "i32",
    "int64": "i64",
    "bool": "bool",
}
_MAX_AXES = 8


class WeightFormat(StrEnum):
    """What weights can be converted to."""

    q8_0 = "q8_0"
    int8 = "int8"  # another name for q8_0
    q4_0 = "q4_0"
    f32 = "f32"
    f16 = "f16"
    bf16 = "bf16"


def bfloat16() -> Any:
    import ml_dtypes  # importing it takes longer than loading a small model

    return ml_dtypes.bfloat16


def float_name(dtype: np.dtype[Any]) -> str | None:
    """The format of a float type that kernels take, or None."""
    return FLOAT_NAMES.get(dtype.type.__name__) if dtype.isnative else None


def as_array(operation: str, name: str, value: Tensor) -> Array:
    """`value` as a NumPy array, sharing its memory if it has any."""
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        bits: Array | None = _core.bf16_bits(value)  # NumPy's own import refuses bf16
        return np.from_dlpack(value) if bits is None else bits.view(bfloat16())
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{operation}: cannot read {name} as a CPU array: {error}") from None


def introduce(name: str) -> np.dtype[Any]:
    """The dtype as the compiled module knows it: by its identity, which an unpickled array's lacks."""
    usual = np.dtype(bfloat16() if name == "bfloat16" else name)
    _core.introduce_dtype(_core.DType[TYPE_NAMES[name]], usual)
    return usual


for _name in TYPE_NAMES.keys() - {"bfloat16"}:
    introduce(_name)


def known(operation: str, name: str, value: Tensor, types: Collection[str] = TYPE_NAMES) -> Array:
    """`value` as an array whose dtype the compiled module knows."""
    array = as_array(operation, name, value)
    if array.dtype.name not in types or not array.dtype.isnative:
        raise Error(f"{operation}: {name} has type {array.dtype}; expected {' or '.join(types)}")
    if array.ndim > _MAX_AXES:
        raise Error(f"{operation}: {name} has {array.ndim} axes; expected at most {_MAX_AXES}")
    dtype = introduce(array.dtype.name)
    return array if array.dtype is dtype else array.view(dtype)


def readable(operation: str, name: str, value: Tensor) -> Array:
    array = known(operation, name, value)
    return array if array.flags.aligned else array.copy()


def writable(operation: str, name: str, value: Tensor) -> tuple[Array, Array]:
    """An output as an array, and what the kernel is to write: the same memory, or an aligned copy of it."""
    array = known(operation, name, value)
    require_writable(operation, value, array, name)
    return value if isinstance(value, np.ndarray) else array, array if array.flags.aligned else array.copy()


def zero_point(name: str, value: Tensor, signed: bool) -> Array:
    array = as_array("matmul_integer", name, value)
    limits = np.iinfo("int8" if signed else "uint8")
    if array.dtype.kind not in "iu" or ((array < limits.min) | (array > limits.max)).any():
        raise Error(
            f"matmul_integer: {name} is {value!r:.60}; expected integers from {limits.min} to {limits.max}"
        )
    return known("matmul_integer", name, array.astype(limits.dtype))


def floats(operation: str, name: str, value: Tensor) -> Array:
    array = as_array(operation, name, value)
    if not float_name(array.dtype):
        raise Error(f"{operation}: {name} has type {array.dtype}; expected float32, float16 or bfloat16")
    return array


def raw_bytes(operation: str, name: str, value: Tensor) -> NDArray[np.uint8]:
    is_buffer = isinstance(value, bytes | bytearray)
    array = np.frombuffer(value, np.uint8) if is_buffer else as_array(operation, name, value)
    if array.dtype not in (np.uint8, np.int8):
        raise Error(f"{operation}: {name} has type {array.dtype}; expected bytes or uint8")
    return np.ascontiguousarray(array).view(np.uint8)


def token_ids(operation: str, ids: Tensor, vocabulary: int) -> NDArray[np.int32]:
    array = as_array(operation, "ids", ids)
    if array.size and array.dtype.kind not in "iu":
        raise Error(f"{operation}: ids have type {array.dtype}; expected integers from 0 to {vocabulary - 1}")
    # Checked here, because narrowing to 32 bits could turn a wrong id into a valid one.
    if array.size and (wrong := array[(array < 0) | (array >= vocabulary)]).size:
        raise Error(f"{operation}: token id {wrong[0]} is out of range; expected 0 to {vocabulary - 1}")
    return array.astype(np.int32, order="C")


def whole(operation: str, name: str, value: Any, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise Error(f"{operation}: {name} is {value!r}; expected a whole number") from None
    if number.bit_length() >= bits:
        raise Error(f"{operation}: {name} is {number}, which is out of range")
    return number


def optional_whole(operation: str, name: str, value: Any) -> int | None:
    return None if value is None else whole(operation, name, value)


def real(operation: str, name: str, value: Any) -> float:
    is_numpy_real = isinstance(value, np.ndarray | np.generic) and np.can_cast(value.dtype, float)
    if not (isinstance(value, numbers.Real) or (is_numpy_real and value.ndim == 0)):
        raise Error(f"{operation}: {name} is {value!r:.60}; expected a number")
    try:
        return float(value)
    except OverflowError:
        raise Error(f"{operation}: {name} is out of range") from None


def optional_real(operation: str, name: str, value: Any) -> float | None:
    return None if value is None else real(operation, name, value)


def format_name(operation: str, name: str, value: Any) -> str:
    """The compiled module checks the name itself."""
    if not (isinstance(value, str) and value.isascii()):
        raise Error(f"{operation}: {name} is {value!r:.60}; expected a name, such as 'f16'")
    return value


def target_format(operation: str, name: str, value: Any) -> str:
    """A format that weights can be converted to."""
    if format_name(operation, name, value).lower() not in list(WeightFormat):
        known = ", ".join(WeightFormat)
        raise Error(f"{operation}: cannot convert weights to {value!r:.60}; expected one of {known}")
    return str(value)


def choice(operation: str, name: str, value: str, options: Any) -> Any:
    """The member of an enumeration that `value` names."""
    if value not in list(options.__members__):
        raise Error(f"{operation}: {name} is {value!r}; expected one of {', '.join(options.__members__)}")
    return options[value]


def native(array: Array) -> Array:
    """The buffer protocol has no bf16, so it travels as uint16."""
    aligned = array if array.flags.aligned else array.copy()
    return aligned.view(np.uint16) if float_name(array.dtype) == "bf16" else aligned


def require_writable(operation: str, out: Tensor, array: Array, name: str = "out") -> None:
    """`array` is `out` as NumPy sees it, which for a list would be a copy."""
    if not array.flags.writeable or not (hasattr(out, "__dlpack__") or isinstance(out, memoryview)):
        raise Error(f"{operation}: {name} is not a writable array")


def fill(
    operation: str,
    kernel: Callable[..., None],
    inputs: Sequence[Array | None],
    shape: tuple[int, ...],
    dtype: Any,
    out: Tensor | None,
    *,
    flattens: bool = False,
) -> Array:
    """Calls kernel(*inputs, result) and returns the result, which is `out` if that is given.

    A kernel that `flattens` its result is given a contiguous one.
    """
    target = np.empty(shape, dtype) if out is None else as_array(operation, "out", out)
    direct = True
    if out is not None:
        if target.shape != shape:
            raise Error(f"{operation}: out has shape {list(target.shape)}; expected {list(shape)}")
        if target.dtype != dtype and not (float_name(target.dtype) and float_name(np.dtype(dtype))):
            raise Error(f"{operation}: out has type {target.dtype}; expected {np.dtype(dtype)}")
        require_writable(operation, out, target)
        if any(array is not None and _clashes(array, target) for array in inputs):
            raise Error(
                f"{operation}: out partly overlaps an input; expected the same array, or memory of its own"
            )
        direct = target.flags.aligned and (target.flags.c_contiguous or not flattens)
    result = target if direct else np.empty(shape, target.dtype)
    kernel(*(None if array is None else native(array) for array in inputs), native(result))
    if not direct:
        target[...] = result
    return target


def _clashes(array: Array, out: Array) -> bool:
    """Kernels can work in place, but not on arrays that overlap in any other way."""
    if not np.shares_memory(array, out):
        return False
    return (array.ctypes.data, array.shape, array.strides, array.dtype) != (
        out.ctypes.data,
        out.shape,
        out.strides,
        out.dtype,
    )
