"""The images of a Job. The nodes pull them from the pool's registry; without one, they need the engine's images."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from docker import DockerClient
from docker.errors import APIError

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.docker.engine import architecture_of, engine, image_id
from comfy_test.executors.kubernetes.executor import KubernetesExecutor
from comfy_test.executors.kubernetes.pool import Pool
from comfy_test.host.images import stages
from comfy_test.host.images.catalogue import ImageRecord
from comfy_test.host.images.chain import portable_chain
from comfy_test.host.images.choose import Images, chain_for, choose_images, comfyui_for, inputs_of
from comfy_test.host.images.nightly.newest import PUSHED, newest_lane
from comfy_test.host.images.registry import name_in
from comfy_test.host.images.releases import resolved
from comfy_test.host.images.spec import ImageSpec, KnownImages
from comfy_test.host.images.transfer import ImageTransfer
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.model.lock import LockedImage, LockedImages

# "denied" does not count as absent, because the cluster may have a login that this machine lacks.
_ABSENT = re.compile(r"not found|manifest unknown|name unknown|no such manifest", re.IGNORECASE)
_SelfCheck = Callable[[ImageSpec, Images], None]
_LastPushed = Callable[[ImageSpec], KnownImages]


class PoolImages:
    """The provider of the images for a pool's Jobs."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._asked_for: set[str] = set()
        self._ids: dict[str, str] = {}
        self._pushed: dict[tuple[str, bool], KnownImages] = {}
        self._pushing = threading.Lock()

    def provide(
        self, spec: ImageSpec, git: Git, journal: Journal, self_check: _SelfCheck, last_pushed: _LastPushed
    ) -> Images:
        """Return a lane's images, with each `tag` set to the image's name in the pool's registry.

        If this machine has an engine, it builds and checks the missing images.
        """
        _require_linux(spec)
        if found := self.existing(spec, last_pushed):
            return found
        spec = resolved(spec, journal)
        if not self._pool.registry:
            self_check(spec, images := self._local_images(spec, git, journal))
            return images
        spec = replace(spec, comfyui=comfyui_for(spec, git, journal))
        images = self.name(spec, git, journal)
        names = {image.tag for image in (images.locked.lane, images.locked.sidecar) if image}
        if not names <= self._asked_for:
            with self._pushing:
                self._push_absent(names - self._asked_for, spec, journal, self_check)
                self._asked_for |= names
        return images

    def existing(self, spec: ImageSpec, last_pushed: _LastPushed) -> Images | None:
        """Return the spec's known images if the registry has them, or else its newest if it asks for those."""
        if spec.known and (found := self._in_the_registry(spec.known, spec)):
            return found
        if spec.comfyui_version != PUSHED:
            return None
        name = newest_lane(self._pool.registry or "", spec)
        with self._pushing:
            if (name, spec.browser) not in self._pushed:
                self._pushed[name, spec.browser] = self._relocated(last_pushed(spec))
        if found := self._in_the_registry(self._pushed[name, spec.browser], spec):
            return found
        raise BrokenError(f"{name} is not for {self._pool.architecture}. Push it from an engine of that architecture.")

    def names_of(self, images: Images) -> tuple[str, str | None]:
        """Return the names of the lane's and the sidecar's images in a Job: by digest where that is known."""
        lane, sidecar = images.locked.lane, images.locked.sidecar
        return self._digest_of(lane) or lane.tag, (self._digest_of(sidecar) or sidecar.tag) if sidecar else None

    def name(self, spec: ImageSpec, git: Git, journal: Journal) -> Images:
        """Return the names of a lane's images. Nothing is built, so their ids are not known yet."""
        _require_linux(spec)
        spec = resolved(spec, journal)
        comfyui, registry = comfyui_for(spec, git, journal), self._pool.registry
        chain = portable_chain(self._pool.architecture, spec, comfyui)
        if not registry:
            with suppress(BrokenError), engine() as client:
                chain = chain_for(client, spec, comfyui, journal)
        lane, sidecar = (
            LockedImage(tag=name_in(registry, stage) if registry else stage.tag, id="", recipe=recipe)
            for stage, recipe in ((chain.stages[-1], chain.record.recipe), (chain.sidecar, stages.sidecar_recipe()))
        )
        inputs = inputs_of(spec, chain.record, self._pool.architecture)
        locked = LockedImages(lane=lane, sidecar=sidecar if spec.browser else None, inputs=inputs)
        return Images(locked, chain.record, comfyui.stand_in)

    def as_run(self, images: Images, executor: KubernetesExecutor) -> Images:
        """Return the images with the ids and digests that they have in a running Job."""
        lane, sidecar = images.locked.lane, images.locked.sidecar
        seen = {
            "lane": self._on_the_node(lane, executor.image_of("lane")),
            "sidecar": sidecar and self._on_the_node(sidecar, executor.image_of("sidecar")),
        }
        return replace(images, locked=images.locked.model_copy(update=seen))

    def _digest_of(self, image: LockedImage) -> str | None:
        ours = (name for name in image.digests if self._pool.registry and name.startswith(f"{self._pool.registry}/"))
        return next(ours, None)

    def _relocated(self, known: KnownImages) -> KnownImages:
        """Return pushed images under the pool's registry, which the machine that pushed may know by another name."""
        moved = {}
        for role, image in (("lane", known.images.lane), ("sidecar", known.images.sidecar)):
            if image:
                tag, *digests = (f"{self._pool.registry}/{n.rpartition('/')[2]}" for n in (image.tag, *image.digests))
                moved[role] = image.model_copy(update={"tag": tag, "digests": tuple(digests)})
        return known.model_copy(update={"images": known.images.model_copy(update=moved)})

    def _in_the_registry(self, known: KnownImages, spec: ImageSpec) -> Images | None:
        """Return known images if the pool's registry has all that a spec needs. They may come from a stored run."""
        locked, comfyui, inputs = known.images, known.comfyui, known.images.inputs
        needed = [locked.lane, *([locked.sidecar] if spec.browser else [])]
        usable = all(image and self._digest_of(image) and stages.runs_in(image.recipe) for image in needed)
        if not usable or inputs.architecture != self._pool.architecture:
            return None
        record = ImageRecord(
            recipe=locked.lane.recipe,
            **inputs.model_dump(include={"torch_build", "torch", "python", "frontend"}),
            sources={},
            comfyui_source=comfyui.source,
            comfyui_commit=comfyui.commit,
            comfyui_date=comfyui.date,
            comfyui_hash=comfyui.content_hash,
            base="",
            requirements="",
        )
        return Images(locked if spec.browser else locked.model_copy(update={"sidecar": None}), record, comfyui.stand_in)

    def _on_the_node(self, image: LockedImage, on_the_node: str) -> LockedImage:
        """Return the image with the id that it had on the node.

        `on_the_node` is an id or a name by digest. Only an engine that has the image can turn a digest into an id.
        """
        if self._digest_of(image):
            return image
        if "@" not in on_the_node:
            return image.model_copy(update={"id": on_the_node})
        if not self._pool.registry:
            return image
        if on_the_node not in self._ids:
            known = None
            with suppress(BrokenError), engine() as client:
                known = image_id(client, on_the_node)
            self._ids[on_the_node] = known or on_the_node.partition("@")[2]
        return image.model_copy(update={"id": self._ids[on_the_node], "digests": (on_the_node,)})

    def _local_images(self, spec: ImageSpec, git: Git, journal: Journal) -> Images:
        if not _engine_answers():
            raise BrokenError(
                "The cluster has nowhere to get the images: name a `registry` in the pool file, or with --registry."
            )
        with engine() as client:
            return choose_images(client, spec, git, journal)

    def _push_absent(self, names: set[str], spec: ImageSpec, journal: Journal, self_check: _SelfCheck) -> None:
        if not (names and _engine_answers()):
            return
        with engine() as client:
            absent = [name for name in sorted(names) if _is_absent(client, name)]
            if absent and architecture_of(client) == self._pool.architecture:
                journal.step(f"The registry lacks {' and '.join(absent)}")
                sources = replace(spec.sources, registry=self._pool.registry)
                ImageTransfer(client, replace(spec, sources=sources), journal, self_check).push()


def _require_linux(spec: ImageSpec) -> None:
    if spec.lane.engine != "linux":
        raise ConfigError(
            "Windows containers don't run on a cluster. Use windows-wine-cpu or windows-wine-portable-cpu."
        )


def _engine_answers() -> bool:
    with suppress(BrokenError), engine():
        return True
    return False


def _is_absent(client: DockerClient, name: str) -> bool:
    try:
        client.api.inspect_distribution(name)  # type: ignore[no-untyped-call]
    except APIError as error:
        return bool(_ABSENT.search(str(error.explanation)))
    return False
