"""The image of the comfy-test command, which a nightly job runs. It is built from the code that is running now."""

from __future__ import annotations

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError

from comfy_test.host.images.build import Builder
from comfy_test.host.images.debian import debian_image
from comfy_test.host.images.registry import push
from comfy_test.host.images.stages import Stage, base_stage
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.data import PACKAGE, ROOT, pins
from comfy_test.host.settings.sources import Sources


def host_image_in(registry: str) -> str:
    """Return the name of this version's image in a registry."""
    return f"{registry}/host:{version('comfy-test').replace('+', '-')}"


def push_host_image(client: DockerClient, sources: Sources, journal: Journal) -> str:
    """Build the image if it is missing, push it to the registry of `sources`, and return its name by digest."""
    assert sources.registry is not None
    base = base_stage(debian_image(client, pins().python, sources, journal), sources)
    arguments = {"UV_DEFAULT_INDEX": sources.package_index}
    stage = Stage("host", base.tag, pins().sizes["host"], arguments, _installed_files(), settings=("package_index",))
    Builder(client, sources, Git(sources), journal).ensure([base, stage])
    digest = push(client, stage.tag, name := host_image_in(sources.registry), journal)
    with suppress(APIError):  # `docker prune` would take that name for one of the user's, and keep the image.
        client.api.remove_image(name, noprune=True)
    return digest


def _installed_files() -> dict[str, bytes]:
    """Return comfy-test's files as a wheel installs them, whether this process runs from a wheel or a checkout."""
    own = version("comfy-test")
    files = {
        f"comfy_test-{own}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: comfy-test\nVersion: {own}\n".encode()
    }
    files["comfy_test/_data/lanes.yaml"] = (ROOT / "lanes.yaml").read_bytes()
    for name, folder in (
        ("", PACKAGE),
        ("/_data/images", ROOT / "images"),
        ("/_data/dockerfiles", ROOT / "dockerfiles"),
    ):
        for file in filter(Path.is_file, folder.rglob("*")):
            if "__pycache__" not in file.parts:
                files[f"comfy_test{name}/{file.relative_to(folder).as_posix()}"] = file.read_bytes()
    return files
