"""Fails unless public calls reach each loop that estimate_arm.py rates: check_arm_dispatch.py TESTS.

A path's name stops short of the tile, so this reads which functions QEMU had to translate.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from estimate_arm import loops, short_name

CPUS = {"cortex-a76": "neon_dotprod", "max": "neon_i8mm"}
_TESTS = "Logits.*:*SizesThatCross*/f32:*SizesThatCross*/u8:Registry*/cached_attention_f16"


def entered(tests: str, cpu: str, variant: str) -> list[str]:
    """The names of the functions that ran."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "translated")
        command = [
            "qemu-aarch64",
            "-cpu",
            cpu,
            "-d",
            "in_asm",
            "-D",
            str(log),
            tests,
            f"--gtest_filter={_TESTS}",
        ]
        subprocess.check_output(command, env=os.environ | {"KERNLET_EXPECTED_ISA": variant.replace("_", "-")})
        symbols = {
            line.removeprefix("IN: ") for line in log.read_text().splitlines() if line.startswith("IN: ")
        }
    return subprocess.check_output(["llvm-cxxfilt-19"], input="\n".join(symbols), text=True).splitlines()


def main() -> None:
    missed = []
    for cpu, variant in CPUS.items():
        names = entered(sys.argv[1], cpu, variant)
        missed += [
            f"{cpu} never reached {loop.name}"
            for loop in loops(variant)
            if not any(
                f"{loop.variant or variant}::" in name and loop.function in short_name(name) for name in names
            )
        ]
    print("\n".join(missed) or "Dispatch reaches every loop that is estimated.")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
