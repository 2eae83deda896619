"""Runs the C++ tests on emulated CPUs: emulate.py QEMU TESTS CPU=VARIANT...

Each CPU must get that variant. The tests then leave the lower variants to the older CPUs.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor


def main() -> None:
    qemu, tests, *cpus = sys.argv[1:]
    cores = os.cpu_count() or 1

    def passes(job: tuple[str, int]) -> bool:
        (cpu, variant), shard = job[0].split("="), job[1]
        settings = {
            "KERNLET_EXPECTED_ISA": variant,
            "GTEST_TOTAL_SHARDS": str(cores),
            "GTEST_SHARD_INDEX": str(shard),
        }
        # QEMU cannot fork a process that has threads.
        command = [qemu, "-cpu", cpu, tests, "--gtest_brief=1", "--gtest_filter=-*Fork"]
        done = subprocess.run(
            command,
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        lines = done.stdout.splitlines()
        shown = (
            lines
            if done.returncode != 0
            else [line for line in lines if line.startswith(("[  PASSED", "[  SKIPPED"))]
        )
        print(f"{cpu} as {variant}, part {shard + 1} of {cores}:", *shown, sep="\n", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(cores) as pool:
        passed = list(pool.map(passes, [(cpu, shard) for cpu in cpus for shard in range(cores)]))
    sys.exit(not passed or not all(passed))


if __name__ == "__main__":
    main()
