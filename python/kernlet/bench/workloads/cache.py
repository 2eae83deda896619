"""The models that suites make once and keep."""

import os
from collections.abc import Callable
from pathlib import Path


def cached_file(name: str, write: Callable[[Path], object]) -> Path:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernlet", "bench", name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        try:
            write(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path
