"""What `kernlet info` and a benchmark's results say about the machine and the build."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

import kernlet
from kernlet import _core


def proc_field(file: str, name: str) -> str | None:
    """A "name: value" line of a file under /proc, on systems that have one."""
    path = Path("/proc", file)
    fields = (line.partition(":") for line in path.read_text().splitlines()) if path.exists() else ()
    return next((value.strip() for key, _, value in fields if key.strip() == name), None)


def _cpu() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(
            ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True
        ).strip()
    name = proc_field("cpuinfo", "model name") or platform.processor() or platform.machine()
    # Virtual machines often hide the model's name, and Arm's have none, but both have numbers.
    keys = {"family": "cpu family", "model": "model", "implementer": "CPU implementer", "part": "CPU part"}
    numbers = [f"{label} {value}" for label, key in keys.items() if (value := proc_field("cpuinfo", key))]
    return f"{name} ({', '.join(numbers)})" if numbers else name


def _cuda() -> dict[str, Any]:
    try:
        return kernlet.cuda.device_info()
    except kernlet.Error as error:
        return {"unavailable": str(error).removeprefix("cuda: ")}


def describe_host() -> dict[str, Any]:
    return {
        "kernlet": kernlet.__version__,
        "revision": _core.revision,
        "compiler": _core.compiler,
        "system": platform.platform(),
        "cpu": _cpu(),
        # A common size, where the system does not say.
        "last_level_cache": _core.last_level_cache_bytes() or 32 << 20,
        "affinity": sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None,
        "threads": kernlet.threads(),
        "isa": kernlet.isa(),
        "isa_variant": kernlet.isa_variant(),
        "isa_ceiling": os.environ.get("KERNLET_MAX_ISA"),
        "available_isas": kernlet.available_isas(),
        "cuda": _cuda(),
    }
