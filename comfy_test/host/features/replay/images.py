"""The images of a stored run: from the engine, or else pulled by digest, or else rebuilt from the lock's inputs."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from docker import DockerClient
from docker.models.images import Image

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.docker.engine import MANAGED, image_id
from comfy_test.host.images import stages
from comfy_test.host.images.catalogue import record_of
from comfy_test.host.images.choose import Images, build_sidecar, choose_images
from comfy_test.host.images.comfyui import LATEST, find_comfyui
from comfy_test.host.images.names import can_be_pulled, inspected
from comfy_test.host.images.portable import version_in
from comfy_test.host.images.registry import TransferError, pull
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.pack.trust import Trust
from comfy_test.host.settings.data import pins
from comfy_test.model.lock import LockedComfyUI, LockedImage, LockedImages


def images_of(
    client: DockerClient,
    locked: LockedImages,
    comfyui: LockedComfyUI,
    spec: ImageSpec,
    git: Git,
    trust: Trust,
    journal: Journal,
) -> Images:
    """Return the images that a lock names, and pull or rebuild those that the engine lacks."""
    sidecar = None
    if spec.browser:
        found = locked.sidecar and _obtain(client, locked.sidecar, journal)
        if locked.sidecar and found:
            sidecar = locked.sidecar.model_copy(update={"id": found.id})
        else:
            sidecar = build_sidecar(client, spec, git, journal)
    lane = _obtain(client, locked.lane, journal)
    if lane and (record := record_of(lane.labels)) and _is_for(locked, spec):
        own = locked.lane.model_copy(update={"id": lane.id})
        return Images(locked.model_copy(update={"lane": own, "sidecar": sidecar}), record)
    journal.step(f"The engine no longer has the image {locked.lane.tag} of that run")
    built = choose_images(
        client, _with_comfyui(comfyui, replace(spec, browser=False), git, trust, journal), git, journal
    )
    return Images(built.locked.model_copy(update={"sidecar": sidecar}), built.record)


def _is_for(locked: LockedImages, spec: ImageSpec) -> bool:
    """Return whether the locked image fits. A pack from --pack may need other Debian packages, or the CUDA toolkit."""
    inputs = locked.inputs
    return set(inputs.debian_packages) == set(spec.debian_packages) and inputs.cuda_toolkit == spec.cuda_toolkit


def _obtain(client: DockerClient, locked: LockedImage, journal: Journal) -> Image | None:
    """Find or pull a locked image, or return None.

    Whatever the lock names, the image must be comfy-test's, with a recipe in which this version's code can start.
    """
    if not stages.runs_in(locked.recipe):
        return None
    # Another kind of image store gives the same image another id, so what was pulled is looked up by its digest.
    digests = filter(can_be_pulled, locked.digests)
    has_it = image_id(client, locked.id) == locked.id
    name = locked.id if has_it else next((digest for digest in digests if _fetched(client, digest, journal)), None)
    image = inspected(client, name) if name else None
    return image if image and image.labels.get(MANAGED) else None


def _fetched(client: DockerClient, digest: str, journal: Journal) -> bool:
    if not image_id(client, digest):
        journal.step(f"Pulling {digest}", kind="slow")
        try:
            pull(client, digest, journal)
        except TransferError as error:
            journal.step(f"The image can't be pulled: {error}")
    return bool(image_id(client, digest))


def _with_comfyui(locked: LockedComfyUI, spec: ImageSpec, git: Git, trust: Trust, journal: Journal) -> ImageSpec:
    """Return the spec with the locked ComfyUI, from any source that has it.

    A folder that the lock names is used only if it has exactly that ComfyUI.
    """
    if spec.lane.portable:
        return replace(spec, portable_version=version_in(locked.source))
    sources = spec.sources if locked.commit else replace(spec.sources, comfyui_date=locked.date)
    repos = [
        locked.source if trust.allows_source(locked.source) else None,
        sources.comfyui_repo,
        pins().comfyui_repo if locked.commit else None,
    ]
    for repo in dict.fromkeys(filter(None, repos)):
        with suppress(BrokenError, ConfigError):
            found = find_comfyui(repo, locked.commit or LATEST, sources, git, journal, refresh=False)
            if found.identity == (locked.commit or locked.content_hash):
                return replace(spec, comfyui=found, sources=replace(sources, comfyui_repo=repo))
    return spec
