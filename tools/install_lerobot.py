"""Installs LeRobot as an oracle, with the newer Python that it needs: install_lerobot.py PREFIX.

PREFIX/older gets the last version that kept its statistics in the model's own file.
"""

import asyncio
import subprocess
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

# PyPI's PyTorch would bring gigabytes of CUDA with it.
FROM_CONDA = ["python 3.12.*", "pip", "pytorch 2.10.* cpu*", "torchvision * cpu*", "numpy <2.3"]
# What it imports beyond the newer one's needs. Its own list would bring another PyTorch.
FOR_THE_OLDER = ["deepdiff", "imageio", "jsonlines", "pyserial", "pyyaml-include<2"]
OLDER = ["lerobot==0.3.3", "draccus==0.10.0"]


def main() -> None:
    prefix = Path(sys.argv[1]).absolute()
    records = asyncio.run(solve(["conda-forge"], FROM_CONDA, virtual_packages=VirtualPackage.detect()))
    asyncio.run(install(records, prefix, show_progress=False))
    pip = [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
    subprocess.run([*pip, "lerobot[diffusion,dataset]==0.6.*", "onnx", *FOR_THE_OLDER], check=True)
    subprocess.run([*pip, "--no-deps", "--target", str(prefix / "older"), *OLDER], check=True)


if __name__ == "__main__":
    main()
