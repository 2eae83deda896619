"""Writes docs/kernel-table.md from the registry: write_kernel_table.py BUILD ARM_BUILD [--check].

A variant that neither this CPU nor the emulated Arm one has keeps its column from the page as it is.
"""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs/kernel-table.md"
VARIANTS = ["avx2-base", "avx2-vnni", "avx512-base", "avx512-vnni", "avx512-bf16"]
VARIANTS += ["neon-base", "neon-dotprod", "neon-i8mm"]
COLUMNS = ["Tolerance", *VARIANTS]
FLOATS = ["f32", "f16", "bf16", "f64"]
# For a kernel and a type, the text in each column.
Cells = dict[tuple[str, str], dict[str, str]]
HEADING = """# Kernels by type and target

`make docs` writes this page, by calling every kernel of the registry on every
[variant](architecture.md#targets). Each also has a `portable` version. `kernlet info` shows the same for your
CPU, and `kernlet check` holds each to its tolerance.

- A type is one that the kernel's [paths](architecture.md#contracts) name. For the products it is that of the
  weights, and for `cached_attention` that of the cache. A family's page has all that its kernels accept.
- A cell names the newest instructions that the kernel uses on that variant: `base` is the target's own.
- A tolerance is the relative L2 error against the scalar reference.

"""


def calls(command: list[str], count: int, **environment: str) -> Iterator[tuple[str, str, str, list[str]]]:
    output = subprocess.check_output([*command, str(count)], text=True, env=os.environ | environment)
    for variant, kernel, tolerance, path in map(str.split, output.splitlines()):
        yield variant, kernel, tolerance, path.split("/")


def observed(native: list[str], emulated: list[str]) -> Cells:
    cells: Cells = {}
    types = defaultdict[str, set[str]](set)
    # Types are drawn at random, and are the same on every target.
    for _, kernel, tolerance, path in calls(native, 48, KERNLET_MAX_ISA="portable"):
        types[kernel].add(path[1])
        shown = "exact" if tolerance == "0" else tolerance.replace("e-0", "e-")
        cells[kernel.partition("/")[0], path[1]] = {"Tolerance": shown}
    tuned = [call for call in (*calls(native, 4), *calls(emulated, 1)) if call[0] != "portable"]
    reached = [
        (path[2] if "-" in path[2] else f"{path[2]}-base", variant, kernel)
        for variant, kernel, _, path in tuned
    ]
    for used, variant, kernel in sorted(reached, key=lambda call: VARIANTS.index(call[0])):
        for type in types[kernel]:
            cells[kernel.partition("/")[0], type][variant] = used.partition("-")[2]
    return cells


def written() -> Cells:
    rows = [line[2:-2].split(" | ") for line in PAGE.read_text().splitlines() if line.startswith("| `")]
    return {
        (name.strip("`"), type): dict(zip(COLUMNS, rest, strict=True))
        for names, types, *rest in rows
        for name in names.split(", ")
        for type in types.split(", ")
    }


def page(cells: Cells) -> str:
    """Types of a kernel share a row where they can, and so do kernels."""
    types_of = defaultdict[tuple[str, ...], list[str]](list)
    for (name, type), own in cells.items():
        types_of[(name, *(own.get(column, "?") for column in COLUMNS))].append(type)
    rows = defaultdict[tuple[str, ...], list[str]](list)
    for (name, *rest), types in types_of.items():
        listed = [each for each in FLOATS if each in types] + sorted(set(types) - set(FLOATS))
        rows[(", ".join(listed), *rest)].append(f"`{name}`")
    table = [["Kernels", "Types", *COLUMNS], ["---"] * (2 + len(COLUMNS))]
    table += [[", ".join(names), *rest] for rest, names in rows.items()]
    return HEADING + "".join(f"| {' | '.join(row)} |\n" for row in table)


def main() -> None:
    build, arm_build, *flags = sys.argv[1:]
    program = "tests/kernlet_kernel_paths"
    cells = observed([f"{build}/{program}"], ["qemu-aarch64", "-cpu", "max", f"{arm_build}/{program}"])
    before = written()
    text = page({key: before.get(key, {}) | own for key, own in cells.items()})
    if flags != ["--check"]:
        PAGE.write_text(text)
    elif text != PAGE.read_text():
        sys.exit(f"{PAGE} is out of date: run `make docs`")


if __name__ == "__main__":
    main()
