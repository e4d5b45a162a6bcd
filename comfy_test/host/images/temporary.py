"""Images that are needed for minutes. They have a name of their own, so no run takes them and no prune counts them.

The engine's builder commits once for each instruction, and on some storage drivers each commit walks the whole image.
So a stage's Dockerfile is carried out here in one container, with one commit, and a failure leaves nothing behind.
"""

from __future__ import annotations

import codecs
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from docker import DockerClient
from docker.errors import NotFound

from comfy_test.errors import BrokenError
from comfy_test.executors.engine import MANAGED, engine, image_id
from comfy_test.host.archive import archive_of
from comfy_test.host.git import Git
from comfy_test.host.images.build import arguments_of, context_of, explain_failure, lines_of
from comfy_test.host.images.catalogue import ImageRecord
from comfy_test.host.images.labels import labels_of
from comfy_test.host.images.stages import Stage
from comfy_test.host.journal import Journal
from comfy_test.host.signals import uninterrupted
from comfy_test.host.sources import Sources
from comfy_test.outage import outage_line

REPOSITORY = "comfy-test/temporary"

_LONGEST_BUILD_SECONDS = 7200
"""A container whose host was killed ends by itself."""
_KILLED = 137
_THE_MACHINES = re.compile(r"no space left on device|exited with code -9\b", re.IGNORECASE)
_THE_INDEXES = re.compile(r"Failed to (download|fetch)|\b40[13] (Unauthorized|Forbidden)")


class UnusableComfyUIError(BrokenError):
    """This ComfyUI is at fault by itself, with no pack. Another commit of it may be fine."""


@dataclass(frozen=True)
class Instructions:
    copy_to: str | None
    script: str
    """Run as root."""
    user: str | None
    variables: str | None = None


class TemporaryImages:
    def __init__(self, sources: Sources, git: Git) -> None:
        self._sources, self._git = sources, git
        self._id = uuid.uuid4().hex[:8]
        self._made: list[str] = []
        self._unusable: dict[str, UnusableComfyUIError] = {}

    def ensure(self, client: DockerClient, stages: Sequence[Stage], record: ImageRecord, journal: Journal) -> str:
        """The name of the last stage's image. One that the user has already is used as it is, and left there."""
        *earlier, stage = stages
        name = f"{REPOSITORY}:{self._id}-{stage.kind}-{stage.tag.partition(':')[2]}"
        if found := next((tag for tag in (stage.tag, name) if image_id(client, tag)), None):
            return found
        if stage.tag in self._unusable:
            raise self._unusable[stage.tag]
        parent = self.ensure(client, earlier, record, journal) if earlier else stage.parent
        journal.step(f"Building a temporary {stage.kind} image")
        try:
            self._build(client, stage, parent, name, labels_of(stage, record), journal)
        except UnusableComfyUIError as error:
            self._unusable[stage.tag] = error
            raise
        return name

    def remove(self) -> None:
        if not self._made:
            return
        with uninterrupted(), engine() as client:
            while self._made:
                with suppress(NotFound):
                    client.api.remove_image(self._made[-1])
                self._made.pop()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._made)

    def _build(
        self, client: DockerClient, stage: Stage, parent: str, name: str, labels: Mapping[str, str], journal: Journal
    ) -> None:
        todo, api = instructions_in(stage.dockerfile.decode()), client.api
        with _container(client, parent) as container:
            if todo.copy_to:
                with context_of(stage, self._git, journal) as members, archive_of(members) as archive:
                    api.put_archive(container, todo.copy_to, archive)
            # Given to the command and not to the container, the arguments stay out of the image.
            variables = arguments_of(stage, self._sources)
            script = f"export {todo.variables}; {todo.script}" if todo.variables else todo.script
            command = api.exec_create(container, ["/bin/sh", "-c", script], user="0", environment=variables)["Id"]
            output = []
            for line in _lines(api.exec_start(command, stream=True)):
                journal.log(line, "build")
                output.append(line.strip())
            if (code := api.exec_inspect(command)["ExitCode"]) != 0:
                raise failure_of(stage, code, output)
            journal.step(f"Committing the {stage.kind} image")
            inherited = client.images.get(parent).attrs["Config"]
            # The engine expands a `$PATH` in the changes from the Env that is given here, and from no other.
            config = {"Cmd": inherited["Cmd"], "Env": inherited["Env"], "User": todo.user, "Labels": dict(labels)}
            changes = todo.variables and f"ENV {todo.variables}"
            with uninterrupted():  # The engine would finish it anyway, after the clean-up.
                self._made.append(name)
                api.commit(container, REPOSITORY, name.partition(":")[2], changes=changes, conf=config)


def instructions_in(dockerfile: str) -> Instructions:
    lines = [line for line in dockerfile.replace("\r", "").replace("\\\n", "").splitlines() if line[:1] not in "#"]
    words = [line.partition(" ")[::2] for line in lines if not line.startswith(("ARG ", "FROM ", "USER root"))]
    given = dict(words)
    if not re.fullmatch(r"(ENV )?(COPY )?RUN( USER)?", " ".join(word for word, _ in words)):
        raise ValueError(f"More than an ENV, a COPY, a RUN and a USER: {dockerfile}")
    return Instructions(
        given.get("COPY", "").removeprefix(". ") or None, given["RUN"], given.get("USER"), given.get("ENV")
    )


def failure_of(stage: Stage, exit_code: int | None, output: Sequence[str]) -> BrokenError:
    """ComfyUI gets the blame only if nothing points at the machine or the network."""
    text = "\n".join(output)
    if exit_code in (None, _KILLED) or _THE_MACHINES.search(text):
        cause = "the engine's disk is full" if "no space" in text.lower() else "it was killed, perhaps for memory"
        return BrokenError(f"The {stage.kind} image can't be built: {cause}. session.log has the whole output.")
    if stage.comfyui:
        said = [line for line in output if re.match(r"[\w.]*(Error|Exception)\b", line)] or output
        return UnusableComfyUIError(f"ComfyUI doesn't boot, even with no pack: {' '.join(said[-1:])[:300]}")
    # The runner's own requirements are installed first, and they are not ComfyUI's fault.
    _, reached, said_by_uv = text.partition("## install ComfyUI's requirements")
    if reached and not (outage_line(text) or _THE_INDEXES.search(text)):
        cause = " ".join(line for line in said_by_uv.splitlines() if not line.startswith("$ "))
        return UnusableComfyUIError(f"ComfyUI's requirements can't be installed: {cause.strip()[:300]}")
    return BrokenError(explain_failure(stage, output))


@contextmanager
def _container(client: DockerClient, image: str) -> Iterator[str]:
    name = f"comfy-test-{uuid.uuid4().hex[:12]}-build"
    try:
        with uninterrupted():
            client.api.create_container(
                image,
                ["sleep", str(_LONGEST_BUILD_SECONDS)],
                name=name,
                labels={MANAGED: "true"},
                host_config=client.api.create_host_config(init=True),
                use_config_proxy=False,
            )
            client.api.start(name)
        yield name
    finally:
        with uninterrupted(), suppress(NotFound):
            client.api.remove_container(name, force=True, v=True)


def _lines(chunks: Iterator[bytes]) -> Iterator[str]:
    unfinished = ""
    for text in codecs.iterdecode(chunks, "utf-8", "replace"):
        *lines, unfinished = lines_of(unfinished + text)
        yield from filter(str.strip, lines)
    yield from filter(str.strip, [unfinished])
