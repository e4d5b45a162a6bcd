"""What the steps of a Windows lane's build share. They run on Linux beside Wine, or in a Windows container."""

import asyncio
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

UNDER_WINE = sys.platform != "win32"
HOME, TOOL = Path("/home/comfy").absolute(), Path("/opt/comfy-test").absolute()
PYTHON = HOME / "python/python.exe"
SITE_PACKAGES = PYTHON.parent / "Lib/site-packages"
UV = str(Path(sys.executable).with_name("uv"))


def run(chapter: str, *command: str, **variables: str) -> None:
    """Keeps the output for each run's install log. A failure ends the build."""
    environment = {**os.environ, "UV_NO_CACHE": "1", "UV_HTTP_TIMEOUT": "300", **variables}
    with (
        (TOOL / "record/build.log").open("a", encoding="utf-8") as log,
        subprocess.Popen(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        for lines in ([f"## {chapter}\n$ {' '.join([Path(command[0]).name, *command[1:]])}\n"], process.stdout or ()):
            for line in lines:
                print(line, end="")
                log.write(line)
    if process.returncode:
        sys.exit(process.returncode)


def windows(*command: str | Path) -> list[str]:
    """A command that runs a Windows program."""
    return [*["wine"] * UNDER_WINE, *map(str, command)]


def pip(chapter: str, verb: str, *arguments: str, **variables: str) -> None:
    """By this system's own uv: under Wine, uv.exe takes five minutes over torch's files."""
    platform = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", os.environ.get("VERSION", "")]
    where = ["--python", sys.executable, "--target", str(SITE_PACKAGES), *platform * (verb == "install")]
    run(chapter, UV, "pip", verb, *arguments, *where, **variables)


def conda(folder: Path, *specs: str) -> None:
    """Installs conda packages for Windows, with no conda."""
    rattler = import_module("rattler")

    async def install(cache: str) -> None:
        gateway, channels = rattler.Gateway(cache_dir=Path(cache, "index")), [os.environ["CHANNEL"]]
        records = await rattler.solve(channels, specs, gateway, platforms=["win-64", "noarch"], virtual_packages=[])
        print("Installing", ", ".join(f"{record.name.normalized} {record.version}" for record in records))
        platform, packages = rattler.Platform("win-64"), Path(cache, "packages")
        await rattler.install(records, folder, cache_dir=packages, platform=platform, show_progress=False)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        asyncio.run(install(cache))


def install_runtime(system32: Path, *specs: str) -> None:
    """Microsoft's redistributable libraries, which torch needs and nearly every user's Windows has."""
    with tempfile.TemporaryDirectory() as scratch:
        conda(Path(scratch), *specs)
        for library in Path(scratch).glob("*.dll"):
            if not library.name.startswith("api-ms-") and (UNDER_WINE or library.name != "ucrtbase.dll"):
                (system32 / library.name).unlink(missing_ok=True)
                (system32 / library.name).write_bytes(library.read_bytes())
