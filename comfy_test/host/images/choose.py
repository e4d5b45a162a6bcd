"""From what a run asks for to the images that it gets."""

from __future__ import annotations

from dataclasses import dataclass

from docker import DockerClient

from comfy_test.executors.engine import image_id
from comfy_test.host.data import pins
from comfy_test.host.git import Git
from comfy_test.host.images import stages
from comfy_test.host.images.build import Builder
from comfy_test.host.images.catalogue import RECORD, ImageRecord, LocalImage, local_images, prune
from comfy_test.host.images.comfyui import LATEST, ComfyUI, UnreachableError, find_comfyui
from comfy_test.host.images.debian import debian_image
from comfy_test.host.images.temporary import TemporaryImages
from comfy_test.host.journal import Journal
from comfy_test.host.sources import Sources, setting, without_credentials
from comfy_test.model.lane import LaneImage
from comfy_test.model.lock import ImageInputs, LockedComfyUI, LockedImage, LockedImages


@dataclass(frozen=True)
class Wanted:
    lane: LaneImage
    sources: Sources
    comfyui_version: str = LATEST
    python: str | None = None
    torch: str | None = None
    extra_indexes: tuple[str, ...] = ()
    debian_packages: tuple[str, ...] = ()
    browser: bool = True
    refresh: bool = False
    comfyui: ComfyUI | None = None
    """Already found, in place of `comfyui_version`."""


@dataclass(frozen=True)
class Images:
    locked: LockedImages
    record: ImageRecord

    @property
    def comfyui(self) -> LockedComfyUI:
        record = self.record
        source, commit = record.comfyui_source, record.comfyui_commit
        return LockedComfyUI(source=source, commit=commit, content_hash=record.comfyui_hash, date=record.comfyui_date)


def choose_images(client: DockerClient, wanted: Wanted, git: Git, journal: Journal) -> Images:
    repo = wanted.sources.comfyui_repo or pins().comfyui_repo
    needed: list[stages.Stage] = []
    try:
        comfyui = wanted.comfyui or find_comfyui(
            repo, wanted.comfyui_version, wanted.sources, git, journal, wanted.refresh
        )
    except UnreachableError as error:
        local = newest_match(local_images(client, wanted.lane.torch_build), wanted)
        if local is None:
            raise
        _say_stand_in(repo, error, local, journal)
        tag, record = local.tag, local.record
    else:
        record, needed = _lane_stages(client, wanted, comfyui, journal)
        tag = needed[-1].tag
        if image_id(client, tag):
            needed = needed[:1]
    if wanted.debian_packages or wanted.lane.remove_packages:
        needed.append(stages.system_stage(tag, wanted.debian_packages, wanted.lane.remove_packages))
        tag = needed[-1].tag
    sidecar = stages.sidecar_stage(record.base, wanted.sources)
    if wanted.browser:
        needed.append(sidecar)
    built = Builder(client, wanted.sources, git, journal).ensure(needed, {RECORD: record.model_dump_json()})
    if any(stage.kind == "lane" for stage in built):
        prune(client, wanted.lane.torch_build)
    return _images(client, wanted, record, tag, sidecar.tag)


def choose_temporary_images(
    client: DockerClient, wanted: Wanted, git: Git, journal: Journal, temporary: TemporaryImages
) -> Images:
    """For a ComfyUI that is needed only once. What doesn't depend on it is built and kept as usual."""
    assert wanted.comfyui is not None
    record, (base, torch, *own) = _lane_stages(client, wanted, wanted.comfyui, journal)
    if wanted.debian_packages or wanted.lane.remove_packages:
        own.append(stages.system_stage(own[-1].tag, wanted.debian_packages, wanted.lane.remove_packages))
    sidecar = stages.sidecar_stage(record.base, wanted.sources)
    Builder(client, wanted.sources, git, journal).ensure([base, torch, *[sidecar] * wanted.browser], {})
    tag = temporary.ensure(client, own, {RECORD: record.model_dump_json()}, journal)
    return _images(client, wanted, record, tag, sidecar.tag)


def _images(client: DockerClient, wanted: Wanted, record: ImageRecord, tag: str, sidecar: str) -> Images:
    locked = LockedImages(
        lane=describe(client, tag, record.recipe),
        sidecar=describe(client, sidecar, stages.sidecar_recipe()) if wanted.browser else None,
        inputs=_inputs(wanted, record, client.images.get(tag).attrs["Architecture"]),
    )
    return Images(locked, record)


def build_sidecar(client: DockerClient, wanted: Wanted, git: Git, journal: Journal) -> LockedImage:
    """For a lane whose own base image the engine may not have."""
    sources = wanted.sources
    base = stages.base_stage(debian_image(client, wanted.python or pins().python, sources, journal), sources)
    sidecar = stages.sidecar_stage(base.tag, sources)
    Builder(client, sources, git, journal).ensure([base, sidecar], {})
    return describe(client, sidecar.tag, stages.sidecar_recipe())


def describe(client: DockerClient, tag: str, recipe: str) -> LockedImage:
    image = client.images.get(tag).attrs
    return LockedImage(tag=tag, id=image["Id"], digests=image.get("RepoDigests") or (), recipe=recipe)


def _inputs(wanted: Wanted, record: ImageRecord, architecture: str) -> ImageInputs:
    mirror, index = (
        url and without_credentials(url) for url in (wanted.sources.debian_mirror, wanted.sources.package_index)
    )
    return ImageInputs(
        architecture=architecture,
        python=wanted.python or pins().python,
        torch=record.torch,
        torch_build=record.torch_build,
        base_image=record.sources.get("base_image"),
        torch_index=record.sources.get("torch_index"),
        debian_mirror=mirror,
        package_index=index,
        extra_indexes=tuple(map(without_credentials, wanted.extra_indexes)),
        debian_packages=wanted.debian_packages,
    )


def newest_match(images: list[LocalImage], wanted: Wanted) -> LocalImage | None:
    """What may stand for a `latest` that can't be checked: an image that goes against nothing the user has set."""
    if wanted.comfyui_version != LATEST:
        return None
    asked = {name: value for name, value in _chosen_sources(wanted.sources).items() if value}
    matches = [
        image
        for image in images
        if image.record.recipe == stages.recipe()
        and asked.items() <= image.record.sources.items()
        and wanted.torch in (None, image.record.torch)
        and image.record.python in (None, wanted.python or pins().python)
    ]
    return max(matches, key=lambda image: (image.record.comfyui_date or "", image.created), default=None)


def _lane_stages(
    client: DockerClient, wanted: Wanted, comfyui: ComfyUI, journal: Journal
) -> tuple[ImageRecord, list[stages.Stage]]:
    sources, python, version = wanted.sources, wanted.python or pins().python, wanted.torch or pins().torch
    # The pinned triples need no further index, and so every pack shares their images.
    extra = () if version in pins().triples else wanted.extra_indexes
    base = stages.base_stage(debian_image(client, python, sources, journal), sources)
    torch = stages.torch_stage(base, version, wanted.lane.torch_build, extra, sources)
    requirements = stages.requirements_stage(torch, comfyui, extra, sources)
    record = ImageRecord(
        recipe=stages.recipe(),
        torch_build=wanted.lane.torch_build,
        torch=version,
        python=None if sources.base_image else python,
        sources=_chosen_sources(sources),
        comfyui_source=comfyui.source,
        comfyui_commit=comfyui.commit,
        comfyui_date=comfyui.day and comfyui.day.isoformat(),
        comfyui_hash=None if comfyui.commit else comfyui.identity,
        base=base.tag,
        requirements=requirements.tag,
    )
    return record, [base, torch, requirements, stages.lane_stage(requirements, comfyui)]


def _chosen_sources(sources: Sources) -> dict[str, str | None]:
    chosen = {name: getattr(sources, name) for name in ("base_image", "torch_index", "comfyui_repo")}
    return {name: value and without_credentials(value) for name, value in chosen.items()}


def _say_stand_in(repo: str, error: UnreachableError, local: LocalImage, journal: Journal) -> None:
    record = local.record
    day = record.comfyui_date and f"of {record.comfyui_date}"
    version = " ".join(filter(None, ["ComfyUI", (record.comfyui_commit or "")[:8], day]))
    journal.note(
        "source-notice",
        f"The latest ComfyUI can't be checked at {without_credentials(repo)} ({error.cause}). Using the newest local "
        f"image, {local.tag}: torch {record.torch} and {version} from {record.comfyui_source}.",
        f"Restore the connection, or set {setting('comfyui_repo')}.",
    )
