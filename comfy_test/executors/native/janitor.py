"""Removes folders when this program's standard input closes, which happens however comfy-test ends.

Usage: python janitor.py FOLDER...
"""

import os
import shutil
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path

_TIMEOUT_SECONDS = 30


def remove(folder: Path) -> bool:
    """Remove a folder, and return whether it is gone.

    The removal is retried, because a process that is ending may still write there or, on Windows, hold a file open.
    """
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    shutil.rmtree(folder, ignore_errors=True)
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
        for parent, folders, files in os.walk(folder):  # git's files are read-only.
            for path in (Path(parent, name) for name in (*folders, *files)):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
    return not folder.exists()


if __name__ == "__main__":
    sys.stdin.read()
    sys.exit([remove(Path(name)) for name in sys.argv[1:]].count(False))
