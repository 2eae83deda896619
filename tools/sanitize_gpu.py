"""Runs the GPU tests under compute-sanitizer, or says why not: sanitize_gpu.py NVCC TESTS."""

import shutil
import subprocess
import sys
from pathlib import Path

import kernlet

TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
# The sanitizer counts a refused allocation as an error, and this test asks for one.
SKIPPED = "*MemoryIsTooLittle*"


def main() -> None:
    nvcc, tests = sys.argv[1:3]
    try:
        name = kernlet.cuda.device_info()["name"]
    except kernlet.Error as error:
        print(f"The GPU tests were skipped ({error}). The kernels ran on the host's stand-in alone.")
        return
    sanitizer = shutil.which("compute-sanitizer", path=Path(nvcc).parent) or shutil.which("compute-sanitizer")
    if sanitizer is None:
        print(f"The GPU tests ran on {name}. There is no compute-sanitizer, so that was skipped.")
        return
    runs = [
        subprocess.Popen(
            [
                sanitizer,
                "--tool",
                tool,
                "--error-exitcode",
                "1",
                tests,
                "--gtest_brief=1",
                f"--gtest_filter=-{SKIPPED}",
            ]
        )
        for tool in TOOLS
    ]
    if failed := [tool for tool, run in zip(TOOLS, runs, strict=True) if run.wait() != 0]:
        sys.exit(f"compute-sanitizer failed: {', '.join(failed)}")
    print(f"The GPU tests ran on {name}, and under compute-sanitizer's {', '.join(TOOLS)}.")


if __name__ == "__main__":
    main()
