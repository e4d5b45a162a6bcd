"""The code that builds an image in one container, with a single commit.

The engine's builder commits after each instruction, and with some storage drivers each commit reads the whole image. A
failed build here also leaves nothing behind.
"""

from __future__ import annotations

import codecs
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from string import Template
from typing import Any

from docker import DockerClient

from comfy_test.executors.base import Pod
from comfy_test.executors.docker.engine import commit, output_of
from comfy_test.executors.docker.executor import CONFINED, create_guard, remove_container, start_guard
from comfy_test.executors.docker.fuse import skip_acl_lookups
from comfy_test.host.images.names import inspected
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.io.containers import temporary_container
from comfy_test.host.io.signals import stoppable, uninterrupted

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_DEFAULT_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
"""The PATH that `docker build` gives an image whose parent sets none. `docker commit` adds no PATH."""
_LONGEST_BUILD_SECONDS = 86400
"""The time after which a build container ends itself, in case the host was killed."""


@dataclass(frozen=True)
class Instructions:
    """The instructions of a simple Dockerfile, which has one RUN."""

    copy_to: str | None
    script: str
    """The command of the RUN instruction, which runs as root."""
    user: str | None
    variables: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    command: Sequence[str] | None = None


@dataclass(frozen=True)
class BuildContainer:
    """A running container that may become an image."""

    _client: DockerClient
    _name: str
    _parent: str

    def put(self, folder: str, members: Iterable[Member]) -> None:
        """Copy files into a folder of the container."""
        with archive_of(members) as archive:
            self._client.api.put_archive(self._name, folder, archive)

    def run(
        self, command: Sequence[str], variables: Mapping[str, str], on_line: Callable[[str], object], user: str = ""
    ) -> int | None:
        """Run a command, pass each line of its output to `on_line`, and return its exit code.

        The variables are set for the command and not for the container, so they stay out of the image.
        """
        api = self._client.api
        running = api.exec_create(self._name, list(command), user=user, environment=dict(variables))["Id"]
        for line in _lines(stoppable(output_of(self._client, running))):
            on_line(line)
        code: int | None = api.exec_inspect(running)["ExitCode"]
        return code

    def follow(
        self,
        todo: Instructions,
        context: Iterable[Member],
        arguments: Mapping[str, str],
        on_line: Callable[[str], object],
    ) -> int | None:
        """Carry out a Dockerfile's COPY and RUN instructions, and return the exit code."""
        if todo.copy_to:
            self.run(["mkdir", "-p", todo.copy_to], {}, on_line, user="0")
            self.put(todo.copy_to, context)
        script = f"export {todo.variables}; {todo.script}" if todo.variables else todo.script
        return self.run(["/bin/sh", "-c", script], arguments, on_line, user="0")

    def commit(
        self,
        tag: str,
        labels: Mapping[str, str],
        user: str | None,
        variables: str | None = None,
        command: Sequence[str] | None = None,
    ) -> None:
        """Save the container as an image, which has its parent's ENV and CMD unless the arguments change them."""
        skip_acl_lookups(self._client, self._name, undo=True)
        inherited = inspected(self._client, self._parent).attrs["Config"]
        command = command or inherited.get("Cmd")
        env = inherited.get("Env") or []
        if not any(each.startswith("PATH=") for each in env):
            env = [_DEFAULT_PATH, *env]
        config = {"Cmd": command, "Env": env, "User": user, "Labels": dict(labels)}
        changes = variables and f"ENV {_expanded(variables, env)}"
        repository, _, name = tag.rpartition(":")
        with uninterrupted():  # After an interrupt, the engine would still finish the commit, but after the clean-up.
            # If this process is killed, its container is removed during the commit. Such an image must get no tag.
            self._client.api.tag(commit(self._client, self._name, config, changes), repository, name)


@contextmanager
def build_container(client: DockerClient, image: str, like: Pod | None = None) -> Iterator[BuildContainer]:
    """Yield a running container of `image`. With `like`, it is confined like that pod's lane, for a pack's code."""
    limits: dict[str, Any] = {**CONFINED, "mem_limit": like.memory_bytes, "pids_limit": like.processes} if like else {}
    with (
        temporary_container(client, "build", image, ["sleep", str(_LONGEST_BUILD_SECONDS)], limits) as name,
        ExitStack() as held,
    ):
        with uninterrupted():
            client.api.start(name)
            if like:
                held.callback(remove_container, client, guard := f"{name}-guard")
                create_guard(client, name, guard, image, like.egress)
                start_guard(client, guard)
        skip_acl_lookups(client, name)
        yield BuildContainer(client, name, image)


def instructions_in(dockerfile: str) -> Instructions:
    """Parse a Dockerfile that has at most an ENV, a LABEL, a COPY, a RUN, a USER and a CMD, in that order."""
    lines = [line for line in dockerfile.replace("\r", "").replace("\\\n", "").splitlines() if line[:1] not in "#"]
    words = [line.partition(" ")[::2] for line in lines if not line.startswith(("ARG ", "FROM ", "USER root"))]
    given = dict(words)
    if not re.fullmatch(r"(ENV )?(LABEL )?(COPY )?RUN( USER)?( CMD)?", " ".join(word for word, _ in words)):
        raise ValueError(f"More than an ENV, a LABEL, a COPY, a RUN, a USER and a CMD: {dockerfile}")
    return Instructions(
        copy_to=given.get("COPY", "").removeprefix(". ") or None,
        script=given["RUN"],
        user=given.get("USER"),
        variables=given.get("ENV"),
        labels=_assignments(given.get("LABEL", "")),
        command=json.loads(given.get("CMD", "null")),
    )


def _assignments(text: str) -> dict[str, str]:
    """Return the `name=value` pairs of an ENV or LABEL instruction."""
    return dict(word.partition("=")[::2] for word in shlex.split(text))


def _expanded(variables: str, inherited: Iterable[str]) -> str:
    """Return an ENV instruction's words with each `$NAME` expanded. Podman's commit would expand them to nothing."""
    known = defaultdict(str, (each.partition("=")[::2] for each in inherited))
    pairs = _assignments(variables).items()
    return " ".join(f"{name}={shlex.quote(Template(value).safe_substitute(known))}" for name, value in pairs)


def lines_of(output: str) -> list[str]:
    """Split output into lines without colour codes. The last item is the line that is not finished yet."""
    return re.split(r"[\r\n]", _COLOUR.sub("", output))


def _lines(chunks: Iterator[bytes]) -> Iterator[str]:
    unfinished = ""
    for text in codecs.iterdecode(chunks, "utf-8", "replace"):
        *lines, unfinished = lines_of(unfinished + text)
        yield from filter(str.strip, lines)
    yield from filter(str.strip, [unfinished])
