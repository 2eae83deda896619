"""What the tests expect of this CPU."""

from kernlet import _core
from kernlet._host import proc_field

FOREIGN_ISA = "avx2" if "neon-base" in _core.available_isas() else "neon"


def takes_bf16_dot(variant):
    return variant == "avx512-bf16" and proc_field("cpuinfo", "vendor_id") == "AuthenticAMD"


def tiled_blocks_path():
    return "tiled-pairs" if _core.isa_variant() == "neon-i8mm" else "tiled"
