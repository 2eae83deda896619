"""Fails if code compiled for one target could run on a CPU that lacks it.

The linker keeps one copy of a weak symbol, such as std::max, and may keep the AVX-512 one. A dynamic
initializer runs before any dispatch. Give it an unoptimized build, where nothing is inlined away.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path


def faults(object_file: Path, target: str) -> Iterator[str]:
    listing = subprocess.run(
        ["nm", "--defined-only", object_file], capture_output=True, text=True, check=True
    )
    # Matched while still mangled, where a name starts with its namespace and not with its return type.
    own = re.compile(rf"_Z(GV)?Z*N[KRO]*7kernlet{len(target)}{target}")
    for line in listing.stdout.splitlines():
        _, kind, name = line.split()
        if name.startswith("_GLOBAL__sub_I"):
            yield f"{object_file}: a dynamic initializer, {name}"
        elif kind in "WVu" and not own.match(name):
            yield f"{object_file}: a weak symbol outside kernlet::{target}, {name}"


def main() -> None:
    objects = [
        (path, folder.stem.removeprefix("kernlet_"))
        for folder in Path(sys.argv[1], "CMakeFiles").glob("kernlet_*.dir")
        for path in folder.rglob("*.simd.cc.o")
    ]
    found = (
        [fault for path, target in objects for fault in faults(path, target)]
        if objects
        else ["no objects found"]
    )
    print("\n".join(found) or f"No shared weak symbols in {len(objects)} objects.")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
