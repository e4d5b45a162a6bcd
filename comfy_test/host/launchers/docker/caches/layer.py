"""The dependency layer: a lane image with the wheels of a pack's requirements installed and compiled.

The requirements are resolved at every run, and the layer's tag follows from the answer, so a new release makes a new
layer. The run still installs as usual: it finds those wheels present, and does all the rest itself.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from docker import DockerClient
from docker.errors import APIError

from comfy_test.analysis.requirements import all_requirements, names_other_indexes
from comfy_test.executors.base import Pod
from comfy_test.executors.docker.engine import image_id
from comfy_test.host.images.commit_container import BuildContainer, build_container
from comfy_test.host.images.labels import DESCRIPTION, TITLE
from comfy_test.host.images.names import inspected, tags_of
from comfy_test.host.io.archive import Member
from comfy_test.host.io.files import key_for
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.locks import building
from comfy_test.host.pack.checkout import Checkout
from comfy_test.model.event import LayerUsed
from comfy_test.model.finding import counted
from comfy_test.model.installer import RECORDS, UV_LIKE_PIP, versions_in
from comfy_test.model.job import Job

REPOSITORY = "comfy-test/dependencies"
_FORMAT = 1
_SLOT = "comfy-test.dependencies-of"
_FOLDER = "/tmp/requirements"
_USER = 1000
_TO_INSTALL = re.compile(r" \+ (\S+==\S+)")
_NO_WHEEL = re.compile(r"([a-z0-9][a-z0-9-]*)(?:==\S+)? has no (?:usable )?wheels")


@dataclass(frozen=True)
class Layer:
    """A dependency layer's image, with the packages of the lane image below it."""

    id: str
    used: LayerUsed
    packages_under: dict[str, str]


class _NoLayerError(Exception):
    """No layer can be used, for the reason in the message. The run then installs as usual, and reports any problem."""


def layer_for(client: DockerClient, pod: Pod, owner: str, pack: Checkout, job: Job, journal: Journal) -> Layer | None:
    """Return a pack's dependency layer, and build it if it is missing. Return None if the pack can't have one."""
    if "install" not in job.levels or not all_requirements(pack.source):
        return None
    try:
        if job.install_as != "git":
            raise _NoLayerError(f"the {job.install_as} route installs line by line")
        if names_other_indexes(all_requirements(pack.source), job.env):
            raise _NoLayerError("a wheel of a further index or folder can change and keep its version")
        journal.step("Resolving the requirements, to find their dependency layer")
        with build_container(client, pod.lane_image, pod) as draft:
            return _LayerBuilder(client, draft, pack, job, journal).layer(pod.lane_image, owner)
    except _NoLayerError as reason:
        journal.step(f"No dependency layer: {reason}")
        return None


@dataclass(frozen=True)
class _LayerBuilder:
    client: DockerClient
    draft: BuildContainer
    pack: Checkout
    job: Job
    journal: Journal

    def layer(self, image: str, owner: str) -> Layer:
        under, pins = self._packages(), self._resolved()
        lines = all_requirements(self.pack.source)
        options = [line.text for line in lines if line.option not in (None, "-r", "-e", "-c")]
        indexes = {name: value for name, value in self.job.env.items() if name.startswith(("UV_", "PIP_"))}
        tag = f"{REPOSITORY}:{key_for([_FORMAT, owner, image, pins, options, indexes])}"
        with building(tag, self.journal):
            if image_id(self.client, tag) is None:
                self._build(tag, pins, options, slot=key_for([owner, self.job.platform, under.get("torch")]))
        made = inspected(self.client, tag)
        held = made.labels.get(f"{_SLOT}.packages", "").split()
        return Layer(str(made.id), LayerUsed(image=tag, packages=held), under)

    def _packages(self) -> dict[str, str]:
        records: list[str] = []
        listing = f'ls -d "$(dirname "$0")"/../lib/python3*/site-packages/{RECORDS}'
        if self.draft.run(["sh", "-c", listing, self.job.places.python], {}, records.append) != 0:
            raise _NoLayerError("the image's packages can't be listed")
        return versions_in(records)

    def _resolved(self) -> list[str]:
        """Return the `name==version` of each package that uv would install from an index now."""
        texts = (member for member in self.pack.files.members if member.name.endswith((".txt", ".in")))
        self.draft.put("/tmp", (member.under(_FOLDER.removeprefix("/tmp/"), _USER) for member in texts))
        code, reply = self._install("--dry-run", "-r", "requirements.txt")
        if code != 0:
            raise _NoLayerError("uv can't resolve the requirements from their files alone")
        return [match[1] for match in map(_TO_INSTALL.fullmatch, reply) if match]

    def _build(self, tag: str, pins: Sequence[str], options: Sequence[str], slot: str) -> None:
        """Install the wheels and commit the layer.

        A package with no wheel is left to each run, because a source build depends on more than its version.
        """
        while pins:
            self.journal.step(f"Building the dependency layer, once: {counted(len(pins), 'package')}", kind="slow")
            self.draft.put(_FOLDER, [Member("layer.pins", "\n".join([*options, *pins]).encode(), owner=_USER)])
            code, reply = self._install("--no-deps", "--only-binary=:all:", "--compile-bytecode", "-r", "layer.pins")
            for line in reply:
                self.journal.log(line, "build")
            if code == 0:
                self._commit(tag, pins, slot)
                return
            lacking = _NO_WHEEL.findall(" ".join(reply))
            if pins == (pins := [pin for pin in pins if pin.partition("==")[0] not in lacking]):
                raise _NoLayerError("uv can't install the requirements' wheels")
        raise _NoLayerError("the requirements add no wheel to the image")

    def _commit(self, tag: str, pins: Sequence[str], slot: str) -> None:
        self.draft.run(["rm", "-rf", _FOLDER], {}, self.journal.log)
        earlier = self.client.api.images(name=REPOSITORY, filters={"label": f"{_SLOT}={slot}"})
        labels = {TITLE: "comfy-test dependencies", DESCRIPTION: f"A lane, with what {self.pack.name} requires"}
        self.draft.commit(tag, labels | {_SLOT: slot, f"{_SLOT}.packages": " ".join(pins)}, f"{_USER}:{_USER}")
        for name in (name for image in earlier for name in tags_of(image) if name.startswith(REPOSITORY)):
            with suppress(APIError):  # A lane is using the old layer. `docker prune` removes it later.
                self.client.api.remove_image(name)

    def _install(self, *arguments: str) -> tuple[int | None, list[str]]:
        places, reply = self.job.places, list[str]()
        uv = [places.uv, "pip", "install", "--no-cache", "--python", places.python, "--directory", _FOLDER, *arguments]
        command = ["timeout", str(self.job.limits.install_seconds), *uv]
        return self.draft.run(command, UV_LIKE_PIP | self.job.env, reply.append), reply
