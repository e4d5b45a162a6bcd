"""The free ports and the browser that a native lane gets from this machine."""

from __future__ import annotations

import os
import random
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from comfy_test.errors import BrokenError
from comfy_test.host.settings.sources import cache_folder

_PORTS = range(20000, 30000)
"""The ports for lanes. They are below those of outgoing connections, as ComfyUI opens its port minutes later."""
_BROWSERS = ("chromium-headless-shell", "chromium", "google-chrome", "chromium-browser")
_BROWSER_PATHS = (
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"%ProgramFiles%\Google\Chrome\Application\chrome.exe",
    r"%ProgramFiles(x86)%\Microsoft\Edge\Application\msedge.exe",
)


@contextmanager
def free_port() -> Iterator[int]:
    """Yield a free port, and lock it so that no other run takes it within the block."""
    for port in random.sample(_PORTS, 100):
        lock = FileLock(cache_folder() / "locks" / f"port-{port}", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            continue
        try:
            if is_free(port):
                yield port
                return
        finally:
            lock.release()
    raise BrokenError(f"No port from {_PORTS.start} to {_PORTS.stop} can be opened on 127.0.0.1.")


def is_free(port: int) -> bool:
    """Return whether a port on 127.0.0.1 can be opened now."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def installed_browser() -> str | None:
    """Return the path of an installed Chromium, Chrome or Edge, or None."""
    found = (shutil.which(os.path.expandvars(name)) for name in (*_BROWSERS, *_BROWSER_PATHS))
    # A snap has a /tmp of its own, and can't read the profile that it is given.
    snapped = Path("/snap/bin/chromium").exists()
    return next((path for path in found if path and not (snapped and Path(path).name in _BROWSERS[1::2])), None)
