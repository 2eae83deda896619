"""Installs conda-forge's onnxruntime-cpp, for its headers: install_onnxruntime_headers.py PREFIX."""

import asyncio
import sys

from rattler import Gateway, install

# The oldest that the plugin builds with, so that it comes to need nothing newer.
PACKAGE = "onnxruntime-cpp 1.24.* *cpu"


async def main() -> None:
    # Headers are the same on every system, and not every system need have that version.
    found = await Gateway().query(["conda-forge"], ["linux-64"], [PACKAGE], recursive=False)
    newest = max((record for records in found for record in records), key=lambda record: record.version)
    await install([newest], sys.argv[1], show_progress=False)


if __name__ == "__main__":
    asyncio.run(main())
