"""The Debian image that all others are built on. It is pulled from a registry, or bootstrapped from a mirror."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from docker import DockerClient
from docker.utils import parse_repository_tag

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.engine import MANAGED, image_id
from comfy_test.host.images.registry import TransferError, pull
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.locks import building
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import BOOTSTRAP, Sources, setting
from comfy_test.outage import outage_line

_SLIM = (
    "--dpkgopt=force-unsafe-io",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    '--aptopt=Acquire::Languages "none"',
    '--aptopt=Dir::Cache { pkgcache ""; srcpkgcache ""; }',
)
"""Settings that make each later install of Debian packages quicker and smaller, as in Debian's slim images."""


def debian_name(python: str, sources: Sources) -> str:
    """Return the name of the Debian image for a Python version."""
    if sources.base_image != BOOTSTRAP:
        return sources.base_image or pins().base_image.format(python=python)
    inputs = hashlib.sha256(" ".join([sources.debian_mirror or "", *_SLIM]).encode()).hexdigest()[:8]
    return f"comfy-test/debian:{pins().debian_suite}-{inputs}"


def debian_image(client: DockerClient, python: str, sources: Sources, journal: Journal) -> str:
    """Return the id of the image with Debian and Python, and fetch it if necessary. The id implies an architecture."""
    name = debian_name(python, sources)
    with building(name, journal):
        if image_id(client, name) is None:
            if sources.base_image == BOOTSTRAP:
                _bootstrap(client, name, sources, journal)
            else:
                _pull(client, name, journal)
    return str(image_id(client, name))


def _pull(client: DockerClient, name: str, journal: Journal) -> None:
    journal.step(f"Pulling the base image {name}", kind="slow")
    try:
        pull(client, name, journal)
    except TransferError as error:
        raise cannot_pull(name, str(error)) from None


def cannot_pull(name: str, cause: str) -> BrokenError:
    """Return the error for a base image that can't be pulled, with the setting to change."""
    if "windows" in name.lower():
        return BrokenError(f"The base image {name} can't be pulled: {cause}. Check {setting('windows_base_image')}.")
    return BrokenError(
        f"The base image {name} can't be pulled: {cause.rstrip('.')}. Set {setting('base_image')} to a Debian image "
        f"with Python that the engine can reach, or to '{BOOTSTRAP}' to make one from a Debian mirror."
    )


def require_mmdebstrap() -> None:
    """Raise BrokenError if mmdebstrap, which bootstraps a base image, is not installed."""
    if not shutil.which("mmdebstrap"):
        raise BrokenError(
            "Bootstrapping a base image needs mmdebstrap on this machine (apt-get install mmdebstrap "
            f"debian-archive-keyring). Install it, or set {setting('base_image')} to an image."
        )


def _bootstrap(client: DockerClient, name: str, sources: Sources, journal: Journal) -> None:
    require_mmdebstrap()
    journal.step(f"Bootstrapping Debian {pins().debian_suite} (0.2 GB)")
    with tempfile.TemporaryDirectory() as scratch:
        tar = Path(scratch, "debian.tar")
        command = ["mmdebstrap", "--variant=minbase", "--include=python3,python3-venv,ca-certificates", *_SLIM]
        command += [pins().debian_suite, str(tar), *filter(None, [sources.debian_mirror])]
        with subprocess.Popen(
            command,
            env={**os.environ, **sources.proxy_environment()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            lines = []
            for line in process.stdout or ():
                lines.append(line.rstrip())
                journal.log(lines[-1], "build")
        if process.returncode:
            cause = outage_line("\n".join(lines)) or next((line for line in lines if line.startswith("E:")), "no cause")
            raise BrokenError(f"Debian can't be bootstrapped: {cause}. Check {setting('debian_mirror')}.")
        repository, tag = parse_repository_tag(name)
        client.api.import_image_from_file(str(tar), repository, tag, changes=[f"LABEL {MANAGED}=true"])
