"""Fails if a file includes from a layer that it must not know. docs/architecture.md has the table."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = ["core", "simd", "kernels", "backends", "formats", "models", "loaders", "capi", "onnx", "bindings"]
# Models are wiring only, and know nothing of files. The three front ends know nothing of each other.
HIDDEN = {"models": {"formats"}, "onnx": {"capi"}, "bindings": {"capi", "onnx"}}
# Public headers that do not belong to the kernels.
PUBLIC_LAYERS = {
    "core": ("cpu", "device", "error", "executor", "export", "half", "version", "view"),
    "backends": ("cuda",),
    "models": ("diffusion_policy", "flow_head", "language_model", "policy", "sampler"),
    "capi": ("c_api",),
}

_INCLUDE = re.compile(r'^#include [<"](.+)[>"]', re.MULTILINE)
_OS_HEADER = re.compile(r"(sys/.*|unistd|fcntl|pthread|sched|windows|cpuid)\.h")
_INTRINSICS = re.compile(r"\w*intrin\.h|arm_\w+\.h")
_CUDA_HEADER = re.compile(r"cu(da_|blas)\w+\.h")
_CUDA_FILE = re.compile(r"backends/cuda/(?!host/).*")


def layer_of(name: str) -> str | None:
    folder = name.split("/")[0]
    if folder == "kernlet":
        return next((layer for layer, stems in PUBLIC_LAYERS.items() if Path(name).stem in stems), "kernels")
    return folder if folder in LAYERS else None


def faults(name: str, text: str) -> Iterator[str]:
    """`name` is a file's path under src/ or include/."""
    own = layer_of(name)
    if own is None:
        yield "is in no layer"
        return
    for included in _INCLUDE.findall(text):
        other = layer_of(included)
        if other and (LAYERS.index(other) > LAYERS.index(own) or other in HIDDEN.get(own, ())):
            yield f"includes {included}, which {own} must not know"
        elif other and name.startswith("kernlet/") and not included.startswith("kernlet/"):
            yield f"is public, but includes {included}"
        elif (other == "simd" or ".simd." in included) and own != "simd" and ".simd." not in name:
            yield f"includes {included}, but is not compiled for each target"
        elif _INTRINSICS.fullmatch(included) and own not in ("core", "simd"):
            yield f"includes {included}; intrinsics belong in src/simd"
        elif _CUDA_HEADER.fullmatch(included) and not _CUDA_FILE.fullmatch(name):
            yield f"includes {included}, but is compiled without CUDA too"
        elif _OS_HEADER.fullmatch(included) and own != "core":
            yield f"includes {included}; calls to the system belong in src/core"
        elif included.startswith("nlohmann") and LAYERS.index(own) < LAYERS.index("formats"):
            yield f"includes {included}; {own} uses the standard library only"


def main() -> None:
    found = [
        f"{path.relative_to(ROOT)} {fault}"
        for base in (ROOT / "src", ROOT / "include")
        for path in sorted(base.rglob("*"))
        if path.suffix in (".h", ".cc", ".cuh", ".cu")
        for fault in faults(path.relative_to(base).as_posix(), path.read_text())
    ]
    print("\n".join(found) or "Layers hold.")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
