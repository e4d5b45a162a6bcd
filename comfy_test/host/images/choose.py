"""The choice of a run's images: from the registry, or else from the engine, or else newly built."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from docker import DockerClient

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.engine import architecture_of, image_id
from comfy_test.host.images import stages
from comfy_test.host.images.build import Builder
from comfy_test.host.images.catalogue import ImageRecord, LocalImage, local_images, prune, record_of
from comfy_test.host.images.chain import (
    Chain,
    additions,
    base_on,
    chain_on,
    chosen_sources,
    portable_chain,
    portable_sidecar,
    sidecar_on,
    target_of,
)
from comfy_test.host.images.comfyui import LATEST, ComfyUI, UnreachableError, find_comfyui, require_recent
from comfy_test.host.images.debian import debian_image, debian_name
from comfy_test.host.images.names import digests_of, inspected
from comfy_test.host.images.portable import find_bundle
from comfy_test.host.images.registry import pull_furthest
from comfy_test.host.images.releases import require_releases, resolved
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.images.stages import Stage
from comfy_test.host.images.temporary import TemporaryImages
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import setting, without_credentials
from comfy_test.model.lock import ImageInputs, LockedComfyUI, LockedImage, LockedImages


@dataclass(frozen=True)
class Images:
    """The images that were chosen for a lane."""

    locked: LockedImages
    record: ImageRecord
    stand_in: bool = False
    """Whether the image's ComfyUI replaces one that could not be looked up."""

    @property
    def comfyui(self) -> LockedComfyUI:
        """The image's ComfyUI, as a lock records it."""
        record = self.record
        source, commit = record.comfyui_source, record.comfyui_commit
        return LockedComfyUI(
            source=source,
            commit=commit,
            content_hash=record.comfyui_hash,
            date=record.comfyui_date,
            stand_in=self.stand_in,
        )


def choose_images(client: DockerClient, spec: ImageSpec, git: Git, journal: Journal) -> Images:
    """Return the images that a lane needs, and pull or build those that are missing."""
    if spec.lane.system == "wine" and (architecture := architecture_of(client)) != "amd64":
        raise BrokenError(f"The Wine lanes are for amd64, and this engine is {architecture}. Use a Linux lane.")
    asked, spec = spec, resolved(spec, journal)
    try:
        comfyui = comfyui_for(spec, git, journal)
    except UnreachableError as error:
        local = newest_match(local_images(client), asked)
        if local is None:
            raise
        accept_stand_in(spec, error, local, journal)
        stand_in = True
        record, needed = local.record, additions(local.tag, spec)
        tag = needed[-1].tag if needed else local.tag
    else:
        chain, stand_in = chain_for(client, spec, comfyui, journal), comfyui.stand_in
        record, needed, tag = chain.record, lacking(client, chain.stages), chain.stages[-1].tag
    sidecar = _sidecar(client, spec, record, journal) if spec.browser else []
    missing = {stage.tag: stage for stage in (*needed, *lacking(client, sidecar))}
    require_releases(spec, [stage.kind for stage in needed], journal)
    built = Builder(client, spec.sources, git, journal).ensure(list(missing.values()), record)
    images = _images(client, spec, record, tag, sidecar[-1].tag if sidecar else None)
    if any(stage.kind == "lane" for stage in built):
        prune(client, images.record)
    return replace(images, stand_in=stand_in)


def choose_temporary_images(
    client: DockerClient, spec: ImageSpec, git: Git, journal: Journal, temporary: TemporaryImages
) -> Images:
    """Return the images for a ComfyUI that is needed only once. Stages that don't depend on it are kept as usual."""
    assert spec.comfyui is not None
    comfyui, spec = spec.comfyui, resolved(spec, journal)
    chain = own_chain(client, spec, comfyui, journal)
    require_releases(spec, [stage.kind for stage in lacking(client, chain.stages)], journal)
    own = chain.after("torch")
    kept = [*chain.stages[: -len(own)], *([chain.sidecar] if spec.browser else [])]
    Builder(client, spec.sources, git, journal).ensure(kept, chain.record)
    tag = temporary.ensure(client, own, chain.record, journal)
    return _images(client, spec, chain.record, tag, chain.sidecar.tag if spec.browser else None)


def comfyui_for(spec: ImageSpec, git: Git, journal: Journal) -> ComfyUI:
    """Return the ComfyUI or the portable bundle that a spec asks for, and fetch it if necessary."""
    if spec.lane.portable and not spec.comfyui:
        if spec.comfyui_version != LATEST or spec.torch not in (None, LATEST) or spec.frontend:
            message = "The versions of ComfyUI, torch and the frontend have no effect: the bundle brings its own."
            journal.note("config-no-effect", message, "`comfyui_portable_version` chooses the bundle.")
        return find_bundle(spec.portable_version, spec.sources, journal, spec.refresh)
    repo = spec.sources.comfyui_repo or pins().comfyui_repo
    return spec.comfyui or find_comfyui(repo, spec.comfyui_version, spec.sources, git, journal, spec.refresh)


def own_chain(client: DockerClient, spec: ImageSpec, comfyui: ComfyUI, journal: Journal) -> Chain:
    """Return the chain on top of this engine's Debian image, which is fetched if it is absent."""
    return chain_on(debian_image(client, spec.python_version, spec.sources, journal), spec, comfyui)


def chain_for(client: DockerClient, spec: ImageSpec, comfyui: ComfyUI, journal: Journal) -> Chain:
    """Return the machine-independent chain if one of its images was pulled or loaded, or else this engine's chain."""
    registry, portable = spec.sources.registry, portable_chain(architecture_of(client), spec, comfyui)
    if registry and pull_furthest(client, registry, portable.stages, journal):
        return portable
    debian = image_id(client, debian_name(spec.python_version, spec.sources))
    if debian and image_id(client, (own := chain_on(debian, spec, comfyui)).stages[-1].tag):
        return own
    # Such an image was loaded from an archive.
    if any(image_id(client, stage.tag) for stage in portable.after("requirements")):
        return portable
    return own_chain(client, spec, comfyui, journal)


def lacking(client: DockerClient, chain: Sequence[Stage]) -> list[Stage]:
    """Return the stages after the last one that the engine has."""
    have = next((n for n in range(len(chain), 0, -1) if image_id(client, chain[n - 1].tag)), 0)
    return list(chain[have:])


def build_sidecar(client: DockerClient, spec: ImageSpec, git: Git, journal: Journal) -> LockedImage:
    """Build a sidecar image and its base, for a lane whose own base image may not be on the engine."""
    chain = _sidecar_from_scratch(client, spec, journal)
    Builder(client, spec.sources, git, journal).ensure(lacking(client, chain))
    return describe(client, chain[-1].tag, stages.sidecar_recipe())


def describe(client: DockerClient, tag: str, recipe: str) -> LockedImage:
    """Return an image's tag, id and digests, as a lock records them."""
    image = client.images.get(tag).attrs
    return LockedImage(tag=tag, id=image["Id"], digests=digests_of(image), recipe=recipe)


def newest_match(images: list[LocalImage], spec: ImageSpec) -> LocalImage | None:
    """Return the newest image that can replace a `latest` that can't be looked up, or None.

    The image must be built from exactly the sources that the user has set.
    """
    if spec.comfyui_version != LATEST:
        return None
    asked = chosen_sources(spec.sources)
    matches = [
        image
        for image in images
        if stages.runs_in(image.record.recipe)
        and image.record.target == target_of(spec)
        and all(image.record.sources.get(name) == source for name, source in asked.items())
        and (
            image.record.torch_build == spec.lane.torch_build
            or (not spec.cuda and image.record.sources.get("torch_index"))
        )
        and spec.torch_version in (LATEST, image.record.torch.partition("/")[0], image.record.torch)
        and spec.frontend == image.record.frontend
        and image.record.python in (None, spec.python_version)
    ]
    return max(matches, key=lambda image: (image.record.comfyui_date or "", image.created), default=None)


def _sidecar(client: DockerClient, spec: ImageSpec, record: ImageRecord, journal: Journal) -> list[Stage]:
    """Return the sidecar stage, after any stage that must be built before it."""
    registry, beside = spec.sources.registry, sidecar_on(record.base, spec)
    portable = portable_sidecar(architecture_of(client), spec)
    if registry and pull_furthest(client, registry, [portable], journal):
        return [portable]
    present = [stage for stage in (beside, portable) if image_id(client, stage.tag)]
    return present[:1] or ([beside] if image_id(client, record.base) else _sidecar_from_scratch(client, spec, journal))


def sidecar_alone(client: DockerClient, spec: ImageSpec, journal: Journal) -> str:
    """Return the tag of a sidecar image for work that needs no lane. Pull or build it if the engine has none."""
    registry, portable = spec.sources.registry, portable_sidecar(architecture_of(client), spec)
    if image_id(client, portable.tag) or (registry and pull_furthest(client, registry, [portable], journal)):
        return portable.tag
    return build_sidecar(client, spec, Git(spec.sources), journal).tag


def _sidecar_from_scratch(client: DockerClient, spec: ImageSpec, journal: Journal) -> list[Stage]:
    base = base_on(debian_image(client, spec.python_version, spec.sources, journal), spec)
    return [base, sidecar_on(base.tag, spec)]


def _images(client: DockerClient, spec: ImageSpec, record: ImageRecord, tag: str, sidecar: str | None) -> Images:
    image = inspected(client, tag)
    # The image's own label has the build that was really installed, which its index may not have promised.
    record = record.model_copy(update={"torch_build": (record_of(image.labels) or record).torch_build})
    if spec.cuda and not spec.lane.portable and record.torch_build != spec.lane.torch_build:
        raise BrokenError(
            f"The torch {record.torch} in {tag} is a {record.torch_build} build, and this lane needs "
            f"{spec.lane.torch_build}. Check {setting('torch_index')} and {setting('torch_version')}."
        )
    locked = LockedImages(
        lane=describe(client, tag, record.recipe),
        sidecar=describe(client, sidecar, stages.sidecar_recipe()) if sidecar else None,
        inputs=inputs_of(spec, record, image.attrs["Architecture"]),
    )
    return Images(locked, record)


def inputs_of(spec: ImageSpec, record: ImageRecord, architecture: str) -> ImageInputs:
    """Return the inputs from which a replay can rebuild an image, without credentials."""
    urls = {name: getattr(spec.sources, name) for name in ("debian_mirror", "package_index", "conda_channel")}
    return ImageInputs(
        architecture=architecture,
        python=spec.python_version,
        torch=record.torch,
        torch_build=record.torch_build,
        frontend=record.frontend,
        base_image=record.sources.get("base_image"),
        torch_index=record.sources.get("torch_index"),
        extra_indexes=tuple(map(without_credentials, spec.extra_indexes)),
        debian_packages=spec.debian_packages,
        cuda_toolkit=spec.cuda_toolkit,
        **{name: url and without_credentials(url) for name, url in urls.items()},
    )


def accept_stand_in(spec: ImageSpec, error: UnreachableError, local: LocalImage, journal: Journal) -> None:
    """Emit a note that a local image replaces `latest`, or raise BrokenError if that image is too old."""
    require_recent(date.fromisoformat(day) if (day := local.record.comfyui_date) else None, LATEST)
    record, repo = local.record, without_credentials(spec.sources.comfyui_repo or pins().comfyui_repo)
    journal.note(
        "source-notice",
        f"The latest ComfyUI can't be checked at {repo} ({error.cause}). Using the newest local image, {local.tag}: "
        f"torch {record.torch} and {record.comfyui} from {record.comfyui_source}.",
        f"Restore the connection, or set {setting('comfyui_repo')}.",
    )
