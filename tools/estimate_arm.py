"""Finds the inner loops in an Arm build, fails on a spill, and estimates their speed: estimate_arm.py BUILD.

The estimates are llvm-mca's, with all data in L1. They are not timings, and never fail the run.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

OBJDUMP, MCA = "llvm-objdump-19", "llvm-mca-19"
# The variant that each core runs.
CORES = {"neoverse-n1": "neon_dotprod", "neoverse-v2": "neon_i8mm"}
_OPERANDS = {"fmla": "v30.4s, v31.4s", "sdot": "v30.16b, v31.16b", "smmla": "v30.16b, v31.16b"}
_ITERATIONS = 100

_FUNCTION = re.compile(r"^[0-9a-f]+ <(.+)>:$")
_INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\s+(\S.*?)\s*(?:<.*|//.*)?$")
_BRANCH = re.compile(r"(b|b\.\w+|bl|br|blr|cbn?z|tbn?z|ret)\b(?:.*0x([0-9a-f]+))?")

Listing = list[tuple[int, str]]


@dataclass(frozen=True)
class Loop:
    name: str
    file: str
    function: str
    # The loop is the one that has this many of this instruction.
    multiply: str
    count: int
    # How many times a loop within it runs.
    inner_trips: int = 1
    # If it is not the core's own.
    variant: str | None = None


def _block_loops(variant: str) -> Iterator[Loop]:
    readers = {"Q4_0": "ReadNibbles<BlockQ4_0, 8>", "Q4_K": "ReadWithMins<BlockQ4K, 15>", "Q8_0": "ReadQ8_0"}
    for name, reader in readers.items():
        # For each of a tile's registers. Q4_K has 8 sub-blocks, and takes 4 more for their mins.
        per_register, trips = (68, 8) if name == "Q4_K" else (8, 1)
        stream = f"BlockTile<{reader}, 1, 1, 4096>::multiply"
        yield Loop(f"{name} decode", "linear/loops", stream, "sdot", 4 * per_register)
        if variant == "neon_i8mm":
            tile, multiply, count = f"Paired<{reader}>, 1, 3, 0", "smmla", 6 * per_register
        else:
            tile = f"{reader}, 1, 3, 4096" if name == "Q8_0" else f"Decoded<{reader}>, 1, 3, 0"
            multiply, count = "sdot", 12 * per_register
        yield Loop(f"{name} prefill", "linear/loops", f"BlockTile<{tile}>::multiply", multiply, count, trips)


def loops(variant: str) -> Iterator[Loop]:
    for rows, name in (8, "f32 GEMM, 8×12"), (6, "f32 GEMM by a constant, 6×16"):  # noqa: RUF001
        yield Loop(name, "matmul/floats", f"sweep<FloatMath<float, float>, {rows}>", "fmla", 96)
    if variant == "neon_i8mm":
        yield Loop("int8 GEMM", "matmul/integers", "pair_tile<6>", "smmla", 24)
    else:
        yield Loop("int8 GEMM", "matmul/integers", "sweep<ByteMath, 6>", "sdot", 96)
    yield from _block_loops(variant)
    # A prompt meets chunks that were widened, and one token the cache's f16.
    for kind, rows, vectors, name in (
        ("float", 6, 1, "prefill"),
        ("Float16", 3, 2, "3 heads"),
        ("Float16", 1, 4, "1 head"),
    ):
        for stage, what in ("score", "scores"), ("mix", "values"):
            function = f"TileProducts<{kind}, {rows}, true>::{stage}<{vectors}>"
            count = 8 * rows * vectors
            yield Loop(
                f"attention {what}, {name}", "attention/loops", function, "fmla", count, 1, "neon_base"
            )


def short_name(function: str) -> str:
    return re.sub(r"(kernlet|neon_\w+|\(anonymous namespace\))::", "", function).replace(" >", ">")


def parse(disassembly: str) -> dict[str, Listing]:
    """Each function's instructions, by its name without namespaces."""
    functions: dict[str, Listing] = {}
    listing: Listing = []
    for line in disassembly.splitlines():
        if header := _FUNCTION.match(line):
            listing = functions[short_name(header[1])] = []
        elif instruction := _INSTRUCTION.match(line):
            listing.append((int(instruction[1], 16), instruction[2].replace("\t", " ")))
    return functions


@cache
def _functions(object_file: Path) -> dict[str, Listing]:
    # The triple keeps a Mac's objects out of Apple's syntax.
    command = [
        OBJDUMP,
        "-dC",
        "--no-show-raw-insn",
        "--triple=aarch64",
        "--mattr=+dotprod,+i8mm",
        str(object_file),
    ]
    return parse(subprocess.check_output(command, text=True))


def traces(listing: Listing, inner_trips: int) -> Iterator[list[str]]:
    """One pass through each loop that has no branch inside but those of its exits and of an inner loop."""
    places = {address: index for index, (address, _) in enumerate(listing)}
    texts = [text for _, text in listing]
    # A call or a return leads to the branch itself, which no loop here allows.
    targets = {
        index: places.get(int(found[2], 16), index) if found[2] else index
        for index, text in enumerate(texts)
        if (found := _BRANCH.match(text))
    }
    for last, first in targets.items():
        inner = [(to, at) for at, to in targets.items() if first <= at < last and first <= to <= last]
        if first >= last or len(inner) > 1 or any(start >= end for start, end in inner):
            continue
        start, end = inner[0] if inner else (first, first)
        order = [*range(first, start), *[*range(start, end)] * inner_trips, *range(end, last)]
        yield [texts[index] for index in order if index not in targets]


def spills(trace: list[str]) -> int:
    return sum("[sp" in text or "[x29" in text for text in trace)


def _cycles(trace: list[str], core: str) -> float:
    command = [MCA, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={_ITERATIONS}", "-all-views=0"]
    source = "\n".join(re.sub(r"^(adrp \w+), .*", r"\1, anywhere", text) for text in trace)
    report = subprocess.run(
        [*command, "-summary-view"], input=source, stdout=subprocess.PIPE, text=True, check=True
    )
    return int(report.stdout.partition("Total Cycles:")[2].split()[0]) / _ITERATIONS


@cache
def _peak(multiply: str, core: str) -> float:
    """How many a cycle the model issues when nothing else is in the way."""
    independent = [f"{multiply} v{register}.4s, {_OPERANDS[multiply]}" for register in range(24)] * 4
    return len(independent) / _cycles(independent, core)


def _find(build: Path, loop: Loop, variant: str) -> list[list[str]]:
    folder = build / "CMakeFiles" / f"kernlet_{loop.variant or variant}.dir" / "src" / "kernels"
    found = [
        trace
        for name, listing in _functions(folder / f"{loop.file}.simd.cc.o").items()
        if loop.function in name
        for trace in traces(listing, loop.inner_trips)
        if sum(text.startswith(f"{loop.multiply} ") for text in trace) == loop.count
    ]
    return found or sys.exit(f"{variant}: no loop of {loop.count} {loop.multiply} in {loop.function}")


def main() -> None:
    build, spilled = Path(sys.argv[1]), 0
    print(f"{'core':<13}{'loop':<32}{'instructions':>12}{'spills':>8}{'cycles':>8}  share of the peak")
    for core, variant in CORES.items():
        for loop in loops(variant):
            # A loop may have several copies, such as with prefetches and without. The worst counts.
            copies = _find(build, loop, variant)
            cycles, length = max((_cycles(trace, core), len(trace)) for trace in copies)
            most_spills = max(map(spills, copies))
            share = loop.count / cycles / _peak(loop.multiply, core)
            counts = f"{length:>12}{most_spills:>8}{cycles:>8.1f}"
            print(f"{core:<13}{loop.name:<32}{counts}  {share:.0%} of {loop.multiply}")
            spilled += most_spills
    sys.exit("An inner loop spills." if spilled else None)


if __name__ == "__main__":
    main()
