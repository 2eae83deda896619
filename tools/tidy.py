"""Runs clang-tidy on some or all of the project's files in a build: tidy.py CLANG_TIDY BUILD [FILE...]."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_GCC_FLAGS = "--extra-arg=-Wno-ignored-optimization-argument"


def main() -> None:
    program, build, *named = sys.argv[1:]
    listed = {
        Path(entry["file"]).resolve()
        for entry in json.loads(Path(build, "compile_commands.json").read_text())
    }
    files = [Path(name) for name in named] or sorted(
        path
        for path in listed
        if any(path.is_relative_to(ROOT / top) for top in ("src", "tests", "examples", "benchmarks", "tools"))
    )

    def passes(path: Path) -> bool:
        done = subprocess.run(
            [program, "--quiet", "-p", build, _GCC_FLAGS, path], capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(passes, files))
    print(f"clang-tidy passed {passed} of {len(files)} files.")
    sys.exit(not files or passed < len(files))


if __name__ == "__main__":
    main()
