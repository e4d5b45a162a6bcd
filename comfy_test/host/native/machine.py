"""What a lane gets of this machine: some variables, free ports and a browser."""

from __future__ import annotations

import os
import random
import re
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from comfy_test.errors import BrokenError
from comfy_test.host.git import with_public_authorities
from comfy_test.host.sources import Sources, cache_folder

# What programs need to find the system, the user, the screen and the GPU. No token is among them.
_PASSED_ON = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|TEMP|TMP|XDG_\w+|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY"
    r"|(DY)?LD_LIBRARY_PATH|CUDA_(HOME|PATH\w*|VISIBLE_DEVICES)|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|PIP_CERT"
    r"|NODE_EXTRA_CA_CERTS|PLAYWRIGHT_(BROWSERS_PATH|DOWNLOAD_HOST)|PYENV_(ROOT|VERSION)"
    r"|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|OS|USER(NAME|PROFILE|DOMAIN)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA"
    r"|(COMMON)?PROGRAM(FILES.*|DATA|W6432)|ALLUSERSPROFILE|PUBLIC|COMPUTERNAME|PROCESSOR_\w+|NUMBER_OF_PROCESSORS"
)
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
_PORTS = range(20000, 30000)
"""Below those that systems give to outgoing connections: ComfyUI takes its port minutes after it is chosen."""
_BROWSERS = ("chromium-headless-shell", "chromium", "google-chrome", "chromium-browser")
_ELSEWHERE = (
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"%ProgramFiles%\Google\Chrome\Application\chrome.exe",
    r"%ProgramFiles(x86)%\Microsoft\Edge\Application\msedge.exe",
)


def plain_environment(sources: Sources) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    # With comfy-test's own environment active, a pack would find its programs.
    own = Path(sys.executable).parent if sys.prefix != sys.base_prefix else None
    env["PATH"] = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != own)
    if sources.ca_bundle:
        env |= dict.fromkeys(_BUNDLE_VARIABLES, str(with_public_authorities(sources.ca_bundle)))
    return env | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}


@contextmanager
def free_port() -> Iterator[int]:
    """No other run takes it meanwhile."""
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
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def installed_browser() -> str | None:
    found = (shutil.which(os.path.expandvars(name)) for name in (*_BROWSERS, *_ELSEWHERE))
    # A snap has a /tmp of its own, and can't read the profile that it is given.
    snapped = Path("/snap/bin/chromium").exists()
    return next((path for path in found if path and not (snapped and Path(path).name in _BROWSERS[1::2])), None)
