"""The target and the threads that kernels run on."""

from kernlet import _core
from kernlet._arguments import whole


def isa() -> str:
    """The target in use: "portable", "avx2", "avx512" or "neon"."""
    return str(_core.isa())


def isa_variant() -> str:
    """The same with its variant, such as "avx2-base" or "neon-dotprod"."""
    return str(_core.isa_variant())


def available_isas() -> list[str]:
    """The variants that the build, the CPU and KERNLET_MAX_ISA allow, slowest first."""
    return list(_core.available_isas())


def set_max_isa(ceiling: str) -> None:
    """Uses the best available variant up to `ceiling`, such as "avx2" or "avx512-base"."""
    _core.set_max_isa(str(ceiling))


def last_path() -> str:
    """The path that this thread's last kernel call took, such as "linear/q4_0/avx2/stream"."""
    return str(_core.last_path())


def threads() -> int:
    """The most threads that a call may use."""
    return int(_core.threads())


def set_threads(n: int) -> None:
    """Sets the most threads that a call may use. Results do not depend on it."""
    _core.set_threads(whole("set_threads", "n", n, bits=32))
