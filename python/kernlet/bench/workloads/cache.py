"""The models that suites make once and keep."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path


def cached_file(name: str, write: Callable[[Path], object]) -> Path:
    """`write` may make a file or a folder."""
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernlet", "bench", name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", dir=path.parent) as scratch:
            write(Path(scratch, name))
            Path(scratch, name).replace(path)
    return path
