"""Installs nvcc, the CUDA runtime and cuBLAS, for a machine that has no toolkit: install_cuda.py PREFIX."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

# JetPack 6's version, and the oldest that is tested.
PACKAGES = ["cuda-version 12.6.*", "cuda-nvcc-impl", "cuda-cudart-static", "libcublas-dev"]


def main() -> None:
    records = asyncio.run(solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect()))
    asyncio.run(install(records, Path(sys.argv[1]).absolute(), show_progress=False))


if __name__ == "__main__":
    main()
