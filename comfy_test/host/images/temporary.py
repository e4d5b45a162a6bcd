"""Images that are needed for minutes. They have their own repository, so no run uses them and no prune counts them."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress

from docker import DockerClient
from docker.errors import NotFound

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.engine import engine, image_id
from comfy_test.host.images.build import explain_failure, run_stage
from comfy_test.host.images.catalogue import ImageRecord
from comfy_test.host.images.labels import labels_of
from comfy_test.host.images.stages import Stage
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.signals import uninterrupted
from comfy_test.host.settings.sources import Sources
from comfy_test.outage import outage_line

REPOSITORY = "comfy-test/temporary"

_KILLED = 137
_MACHINE_ERRORS = re.compile(r"no space left on device|exited with code -9\b", re.IGNORECASE)
_INDEX_ERRORS = re.compile(r"Failed to (download|fetch)|\b40[13] (Unauthorized|Forbidden)")


class UnusableComfyUIError(BrokenError):
    """This ComfyUI fails by itself, with no pack. Another commit of it may work."""


class TemporaryImages:
    """The temporary images of one command, which `remove` deletes together."""

    def __init__(self, sources: Sources, git: Git) -> None:
        self._sources, self._git = sources, git
        self._id = uuid.uuid4().hex[:8]
        self._made: list[str] = []
        self._unusable: dict[str, UnusableComfyUIError] = {}

    def ensure(self, client: DockerClient, stages: Sequence[Stage], record: ImageRecord, journal: Journal) -> str:
        """Build the missing stages, and return the last image's name. An existing image is reused and never removed."""
        *earlier, stage = stages
        name = f"{REPOSITORY}:{self._id}-{stage.kind}-{stage.tag.partition(':')[2]}"
        if found := next((tag for tag in (stage.tag, name) if image_id(client, tag)), None):
            return found
        if stage.tag in self._unusable:
            raise self._unusable[stage.tag]
        parent = self.ensure(client, earlier, record, journal) if earlier else stage.parent
        journal.step(f"Building a temporary {stage.kind} image", kind="slow")
        try:
            self._build(client, stage, parent, name, labels_of(stage, record), journal)
        except UnusableComfyUIError as error:
            self._unusable[stage.tag] = error
            raise
        return name

    def remove(self) -> None:
        """Remove the images that this object built."""
        if not self._made:
            return
        with uninterrupted(), engine() as client:
            while self._made:
                with suppress(NotFound):
                    client.api.remove_image(self._made[-1])
                self._made.pop()

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the images that this object built and has not removed."""
        return tuple(self._made)

    def _build(
        self, client: DockerClient, stage: Stage, parent: str, name: str, labels: Mapping[str, str], journal: Journal
    ) -> None:
        with run_stage(client, stage, parent, self._sources, self._git, journal) as done:
            if done.exit_code != 0:
                raise failure_of(stage, done.exit_code, done.output)
            journal.step(f"Committing the {stage.kind} image")
            self._made.append(name)
            done.commit(name, labels)


def failure_of(stage: Stage, exit_code: int | None, output: Sequence[str]) -> BrokenError:
    """Return the error for a failed build. It blames ComfyUI only if nothing points at the machine or the network."""
    text = "\n".join(output)
    if exit_code in (None, _KILLED) or _MACHINE_ERRORS.search(text):
        cause = "the engine's disk is full" if "no space" in text.lower() else "it was killed, perhaps for memory"
        return BrokenError(f"The {stage.kind} image can't be built: {cause}.")
    if stage.comfyui:
        reply = [line for line in output if re.match(r"[\w.]*(Error|Exception)\b", line)] or output
        return UnusableComfyUIError(f"ComfyUI doesn't boot, even with no pack: {' '.join(reply[-1:])[:300]}")
    # The runner's own requirements are installed first, and they are not ComfyUI's fault.
    _, reached, said_by_uv = text.partition("## install ComfyUI's requirements")
    if reached and not (outage_line(text) or _INDEX_ERRORS.search(text)):
        cause = " ".join(line for line in said_by_uv.splitlines() if not line.startswith("$ "))
        return UnusableComfyUIError(f"ComfyUI's requirements can't be installed: {cause.strip()[:300]}")
    return BrokenError(explain_failure(stage, output))
