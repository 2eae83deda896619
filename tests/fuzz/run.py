"""Runs each fuzzer for some seconds: run.py BUILD SECONDS [TARGET...]."""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import SEEDS, dictionary

SOURCES = [
    path for top in ("formats", "loaders") for path in (Path(__file__).parents[2] / "src" / top).rglob("*.cc")
]


def passes(build, seconds, target):
    corpus, log = build / "corpus" / target, build / f"{target}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for index, seed in enumerate(SEEDS[target](Path(scratch))):
            (corpus / f"seed-{index}").write_bytes(seed)
        flags = {
            "max_total_time": seconds,
            "timeout": 60,
            "rss_limit_mb": 4096,
            "seed": 1,
            "print_final_stats": 1,
        }
        flags |= {
            "dict": build / "dictionary",
            "artifact_prefix": f"{build}/{target}-",
            "entropic_scale_per_exec_time": 1,
        }
        with log.open("w") as output:
            status = subprocess.call(
                [
                    build / f"tests/fuzz/fuzz_{target}",
                    *(f"-{name}={value}" for name, value in flags.items()),
                    corpus,
                ],
                stderr=output,
                env=os.environ | {"TMPDIR": scratch, "KERNLET_THREADS": "1"},
            )
    text = log.read_text(errors="replace")
    if status != 0:
        print(f"{target} failed. {log} ends:\n{text[-6000:]}", flush=True)
        return False
    runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", text)[-1]
    print(f"{target}: {runs} inputs in {seconds} s reached {edges} edges, with no fault", flush=True)
    return True


def main():
    build, seconds, *targets = sys.argv[1:]
    Path(build, "dictionary").write_text(dictionary(SOURCES))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda target: passes(Path(build), seconds, target), targets or SEEDS))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
