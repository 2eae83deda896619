"""Installs conda-forge's onnxruntime-cpp, for its headers: install_onnxruntime_headers.py PREFIX."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve

PACKAGE = "onnxruntime-cpp"


async def main() -> None:
    # The oldest that the plugin builds with, so that it comes to need nothing newer.
    records = await solve(
        ["conda-forge"], [f"{PACKAGE} 1.24.* *cpu"], virtual_packages=VirtualPackage.detect()
    )
    await install(
        [each for each in records if each.name.normalized == PACKAGE], sys.argv[1], show_progress=False
    )


if __name__ == "__main__":
    asyncio.run(main())
