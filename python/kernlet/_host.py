"""What `kernlet info` and a benchmark's results say about the machine and the build."""

import os
import platform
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
    name = proc_field("cpuinfo", "model name") or platform.processor() or platform.machine()
    # Virtual machines often hide the model's name, but not its numbers.
    family = proc_field("cpuinfo", "cpu family")
    return f"{name} (family {family}, model {proc_field('cpuinfo', 'model')})" if family else name


def _last_level_cache() -> int:
    """In bytes; a common size where the system does not say."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(file.read_text().strip().removesuffix("K")) << 10 for file in files), default=32 << 20)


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
        "last_level_cache": _last_level_cache(),
        "affinity": sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None,
        "threads": kernlet.threads(),
        "isa": kernlet.isa(),
        "isa_variant": _core.isa_variant(),
        "isa_ceiling": os.environ.get("KERNLET_MAX_ISA"),
        "available_isas": kernlet.available_isas(),
        "cuda": _cuda(),
    }
