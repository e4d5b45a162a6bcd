"""The code that builds, pushes, pulls or saves a lane's images without a run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import zstandard
from docker import DockerClient
from docker.errors import APIError
from docker.utils import parse_repository_tag

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.docker.engine import architecture_of, image_id
from comfy_test.host.images.build import Builder, smoke_test
from comfy_test.host.images.chain import Chain, portable_chain
from comfy_test.host.images.choose import Images, choose_images, comfyui_for, lacking, own_chain
from comfy_test.host.images.comfyui import LATEST
from comfy_test.host.images.names import PUBLISHED
from comfy_test.host.images.nightly.newest import push_as_newest
from comfy_test.host.images.registry import digest_in, name_in, pull_furthest, push
from comfy_test.host.images.releases import resolved
from comfy_test.host.images.spec import ImageSpec, KnownImages
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.model.stored import replacing


@dataclass(frozen=True)
class Built:
    """The tags of a lane's built images."""

    lane: str
    sidecar: str | None

    def __iter__(self) -> Iterator[str]:
        return filter(None, (self.lane, self.sidecar))


class ImageTransfer:
    """The operations on one lane's images that need no pack: build, push, pull, save and tag."""

    def __init__(
        self, client: DockerClient, spec: ImageSpec, journal: Journal, self_check: Callable[[ImageSpec, Images], None]
    ) -> None:
        self._client, self._journal, self._git = client, journal, Git(spec.sources)
        self._asked, self._self_check, spec = spec, self_check, resolved(spec, journal)
        self._comfyui = comfyui_for(spec, self._git, journal)
        self._spec = replace(spec, comfyui=self._comfyui)
        self._portable = portable_chain(architecture_of(client), spec, self._comfyui)

    def build(self, again: bool = False, smoke: bool = True) -> Built:
        """Build the missing images, and return their tags.

        `again` resolves and installs ComfyUI's requirements again. torch is pinned, so its stage stays.
        """
        client, spec, journal = self._client, self._spec, self._journal
        if again:
            spec = replace(spec, sources=replace(spec.sources, registry=None))
            chain, builder = own_chain(client, spec, self._comfyui, journal), self._builder
            builder.ensure(lacking(client, chain.stages[: -len(chain.after("torch"))]), chain.record)
            builder.ensure(chain.after("torch"), chain.record, again=True)
        chosen = choose_images(client, spec, self._git, journal)
        images = chosen.locked
        if smoke:
            journal.step(f"{images.lane.tag} has {smoke_test(client, images.lane.tag, spec)}")
        if smoke and spec.browser:
            self._self_check(spec, chosen)
        return Built(images.lane.tag, images.sidecar.tag if images.sidecar else None)

    def push(self) -> list[str]:
        """Build the missing images, push them to the registry, and return their names by digest."""
        client, registry, built = self._client, self._registry, self.build()
        local = self._chain_of(built)
        pairs = [*zip((stage.tag for stage in local.stages), self._portable.stages, strict=True)]
        pairs += [(built.sidecar, self._portable.sidecar)] if built.sidecar else []
        published = [(tag, stage) for tag, stage in pairs if stage.kind in PUBLISHED and image_id(client, tag)]
        return [push(client, tag, name_in(registry, stage), self._journal) for tag, stage in published]

    def mark_as_newest(self) -> None:
        """Make the pushed images those that `--comfyui-version pushed` takes, if they have ComfyUI's latest commit."""
        if self._asked.comfyui_version != LATEST or self._asked.lane.engine != "linux":
            return
        chosen = choose_images(self._client, self._spec, self._git, self._journal)
        known = KnownImages(images=chosen.locked, comfyui=chosen.comfyui)
        push_as_newest(self._client, self._registry, self._asked, known, self._journal)

    def pull(self) -> list[str]:
        """Pull the images from the registry without building any, and return their names by digest."""
        client, registry, digests = self._client, self._registry, []
        for stage in (self._portable.stages[-1], *([self._portable.sidecar] if self._spec.browser else [])):
            if not pull_furthest(client, registry, [stage], self._journal):
                raise BrokenError(
                    f"{registry} has no {stage.kind} image for these versions and sources. Name a ComfyUI that it has "
                    "with --comfyui-version, or let `comfy-test docker build` make what it lacks."
                )
            digests.append(digest_in(client, registry, stage.tag) or name_in(registry, stage))
        return digests

    def save(self, built: Built, folder: Path) -> Iterator[Path]:
        """Write each image to a .tar.zst under the tag that another machine looks for, and yield the files."""
        for tag, stage in zip(built, (self._portable.stages[-1], self._portable.sidecar), strict=False):
            file = folder / f"{stage.tag.replace('/', '-').replace(':', '-')}.tar.zst"
            self._journal.step(f"Saving {tag}")
            try:
                folder.mkdir(parents=True, exist_ok=True)
                packer = zstandard.ZstdCompressor(threads=-1, write_checksum=True)
                with (
                    replacing(file) as part,
                    self._also_named(tag, stage.tag),
                    packer.stream_writer(part.open("wb")) as packed,
                ):
                    for chunk in self._client.api.get_image(stage.tag):
                        packed.write(chunk)
            except OSError as error:
                raise BrokenError(f"{file} can't be written: {error.strerror or error}.") from None
            yield file

    def name(self, built: Built, name: str) -> None:
        """Give the lane's image another tag."""
        try:
            self._client.api.tag(built.lane, *parse_repository_tag(name))
        except APIError as error:
            raise ConfigError(f"--tag {name} is refused: {error.explanation}") from None

    @property
    def _builder(self) -> Builder:
        return Builder(self._client, self._spec.sources, self._git, self._journal)

    @property
    def _registry(self) -> str:
        assert self._spec.sources.registry is not None
        return self._spec.sources.registry

    def _chain_of(self, built: Built) -> Chain:
        if built.lane == self._portable.stages[-1].tag:
            return self._portable
        return own_chain(self._client, self._spec, self._comfyui, self._journal)

    @contextmanager
    def _also_named(self, image: str, tag: str) -> Iterator[None]:
        had = image_id(self._client, tag)
        self._client.api.tag(image, *parse_repository_tag(tag))
        try:
            yield
        finally:
            if not had:
                self._client.api.remove_image(tag, noprune=True)
