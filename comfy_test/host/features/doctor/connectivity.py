"""The checks of whether each download source of a build can be reached."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from functools import partial

import requests
from docker import DockerClient
from docker.errors import APIError, ContainerError

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.engine import MANAGED, image_id
from comfy_test.host.features.doctor.machine import Check, run_check
from comfy_test.host.images.comfyui import UnreachableError, folder_of
from comfy_test.host.images.debian import cannot_pull, debian_name, require_mmdebstrap
from comfy_test.host.images.registry import is_absence
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.images.stages import base_stage, torch_index_of
from comfy_test.host.io.git import Git, GitError
from comfy_test.host.io.http import get
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import BOOTSTRAP, PACKAGE_INDEX, Sources, setting, without_credentials
from comfy_test.outage import outage_line

_PIP = ["/opt/comfy-test/venv/bin/pip", "index", "versions", "--retries=0", "pip"]


def check_sources(client: DockerClient | None, spec: Sequence[ImageSpec]) -> Iterator[Check]:
    """Yield a check for each source that building these images would use."""
    sources = spec[0].sources
    yield run_check("ComfyUI", partial(_comfyui, sources))
    for each in {(each.lane.torch_build, each.torch_version): each for each in spec}.values():
        yield run_check("torch", partial(_torch, each))
    if sources.debian_mirror:
        release = f"dists/{pins().debian_suite}/Release"
        yield run_check("Debian", partial(_answers, sources.debian_mirror, release, "debian_mirror", sources))
    if sources.package_index:
        yield run_check("packages", partial(_answers, sources.package_index, "pip/", "package_index", sources))
    if client is None:
        return
    if not sources.package_index:
        yield _default_index(client, spec[0])
    for name in dict.fromkeys(debian_name(each.python_version, sources) for each in spec):
        yield run_check("base image", partial(_base_image, client, name, sources))
    if sources.registry:
        yield run_check("registry", partial(_registry, client, sources.registry))


def _comfyui(sources: Sources) -> str:
    repo, git = sources.comfyui_repo or pins().comfyui_repo, Git(sources)
    git("--version")
    try:
        if folder_of(repo) is None:
            git("ls-remote", "--", repo, "HEAD")
    except GitError as error:
        raise UnreachableError(repo, error) from None
    return without_credentials(repo)


def _torch(spec: ImageSpec) -> str:
    spec.check_torch_source()
    index = torch_index_of(spec.lane.torch_build, spec.sources)
    if index == PACKAGE_INDEX:
        return f"{spec.torch_version} {spec.torch_build}, from the package index"
    return _answers(index, "torch/", "torch_index", spec.sources)


def _answers(base: str, path: str, field: str, sources: Sources) -> str:
    shown = without_credentials(base)
    try:
        with get(f"{base.rstrip('/')}/{path}", sources) as response:
            response.raise_for_status()
    except requests.RequestException as error:
        cause = without_credentials(str(error)).rpartition("(Caused by ")[2].rstrip(")")[:200]
        other = "ca_bundle" if isinstance(error, requests.exceptions.SSLError) else "proxy"
        raise BrokenError(f"{shown} can't be read: {cause}. Check {setting(field)} and {setting(other)}.") from None
    return shown


def _default_index(client: DockerClient, spec: ImageSpec) -> Check:
    """Check pip's default index from a container. Only pip knows that index, and builds use a container's network."""
    debian = image_id(client, debian_name(spec.python_version, spec.sources))
    if not (debian and image_id(client, base := base_stage(debian, spec.sources).tag)):
        return Check("packages", "unchecked", "pip's default index is tried once the base image is built.")
    try:
        variables = spec.sources.proxy_environment()
        client.containers.run(base, _PIP, environment=variables, remove=True, labels={MANAGED: "true"})
    except ContainerError as error:
        cause = without_credentials(outage_line(str(error)) or "it lists no pip")[-200:]
        settings = ", ".join(map(setting, ("package_index", "proxy", "ca_bundle")))
        return Check("packages", "failed", f"pip's default index can't be read: {cause}. Check {settings}.")
    return Check("packages", "ok", "pip's default index, from a container")


def _base_image(client: DockerClient, name: str, sources: Sources) -> str:
    if image_id(client, name):
        return f"{name}, which the engine has"
    if sources.base_image == BOOTSTRAP:
        require_mmdebstrap()
        return f"to be made by {shutil.which('mmdebstrap')}"
    try:
        client.images.get_registry_data(name)
    except APIError as error:
        raise cannot_pull(name, str(error.explanation)) from None
    return name


def _registry(client: DockerClient, registry: str) -> str:
    try:
        client.images.get_registry_data(f"{registry}/lane")
    except APIError as error:
        if not is_absence(str(error.explanation)):
            raise BrokenError(
                f"{registry} can't be reached: {error.explanation}. Check {setting('registry')}."
            ) from None
    return registry
