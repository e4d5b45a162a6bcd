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
from comfy_test.executors.kubernetes.pool import Pool
from comfy_test.host.images import stages
from comfy_test.host.images.chain import portable_chain
from comfy_test.host.images.choose import Images, chain_for, choose_images, comfyui_for, inputs_of
from comfy_test.host.images.registry import name_in
from comfy_test.host.images.releases import resolved
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.images.transfer import ImageTransfer
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.model.lock import LockedImage, LockedImages

# "denied" does not count as absent, because the cluster may have a login that this machine lacks.
_ABSENT = re.compile(r"not found|manifest unknown|name unknown|no such manifest", re.IGNORECASE)
_SelfCheck = Callable[[ImageSpec, Images], None]


class PoolImages:
    """The provider of the images for a pool's Jobs."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._asked_for: set[str] = set()
        self._ids: dict[str, str] = {}
        self._pushing = threading.Lock()

    def provide(self, spec: ImageSpec, git: Git, journal: Journal, self_check: _SelfCheck) -> Images:
        """Return a lane's images, with each `tag` set to the image's name in the Job.

        If this machine has an engine, it builds and checks the missing images.
        """
        _require_linux(spec)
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

    def as_run(self, image: LockedImage, on_the_node: str) -> LockedImage:
        """Return the image with the id that it had on the node.

        `on_the_node` is an id or a name by digest. Only an engine that has the image can turn a digest into an id.
        """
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
