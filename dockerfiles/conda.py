"""Installs conda packages into a folder, with no conda.

Usage: python conda.py FOLDER CHANNEL SPEC...
"""

import asyncio
import sys
import tempfile
from importlib import import_module
from pathlib import Path

rattler = import_module("rattler")


async def main(folder: str, channel: str, *specs: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        gateway = rattler.Gateway(cache_dir=Path(cache, "index"))
        records = await rattler.solve([channel], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
        print("Installing", ", ".join(f"{record.name.normalized} {record.version}" for record in records), flush=True)
        await rattler.install(records, folder, cache_dir=Path(cache, "packages"), show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
