"""Puts the uv that uv.lock pins into a folder: `python3 get_uv.py FOLDER`.

It uses the standard library alone, since Debian's and Ubuntu's python3 may be old, and has neither pip nor venv.
"""

from __future__ import annotations

import hashlib
import io
import platform
import re
import shutil
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path

LOCK = Path(__file__).resolve().parents[1] / "uv.lock"
ADVICE = "Install uv yourself (https://docs.astral.sh/uv/), and run this again."


def wheel_for(lock: str, system: str, machine: str, has_glibc: bool) -> tuple[str, str]:
    """Its URL and its SHA-256."""
    machine = machine.lower()
    libc = r"manylinux_2_17" if has_glibc else r"musllinux_\d+_\d+"
    platforms = {"Linux": libc, "Darwin": r"macosx_\d+_\d+", "Windows": "win"}
    tag = f"{platforms.get(system, system)}_{re.escape(machine)}"
    found = re.search(rf'url = "([^"]+/uv-[^"/]+[-.]{tag}\.[^"/]*whl)", hash = "sha256:(\w+)"', lock)
    if not found:
        sys.exit(f"uv.lock has no uv for {system} on {machine}. {ADVICE}")
    return found[1], found[2]


def download(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=60) as answer:
            return bytes(answer.read())
    except OSError as error:
        # On macOS, a Python from python.org trusts no authority at first, while curl trusts the system's.
        if shutil.which("curl"):
            done = subprocess.run(["curl", "-fsL", "--connect-timeout", "60", url], stdout=subprocess.PIPE, check=False)
            if done.returncode == 0:
                return done.stdout
        sys.exit(f"{url} can't be downloaded: {error}. {ADVICE}")


def install(url: str, sha256: str, folder: Path) -> None:
    content = download(url)
    if hashlib.sha256(content).hexdigest() != sha256:
        sys.exit(f"{url} is not the file that uv.lock pins: its hash differs. {ADVICE}")
    with zipfile.ZipFile(io.BytesIO(content)) as wheel:
        [name] = [name for name in wheel.namelist() if name.endswith(("/scripts/uv", "/scripts/uv.exe"))]
        folder.mkdir(parents=True, exist_ok=True)
        part = folder / "uv.part"
        part.write_bytes(wheel.read(name))
    part.chmod(0o755)
    part.replace(folder / Path(name).name)


if __name__ == "__main__":
    has_glibc = platform.libc_ver()[0] == "glibc"
    install(*wheel_for(LOCK.read_text("utf-8"), platform.system(), platform.machine(), has_glibc), Path(sys.argv[1]))
