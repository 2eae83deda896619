"""What the tests expect of this CPU."""

from kernlet._host import proc_field


def takes_bf16_dot(variant):
    return variant == "avx512-bf16" and proc_field("cpuinfo", "vendor_id") == "AuthenticAMD"
