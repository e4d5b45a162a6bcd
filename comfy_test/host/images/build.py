"""The code that builds missing image stages after a check of the disk, and asks an image which torch it has."""

from __future__ import annotations

import io
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

from docker import DockerClient
from docker.errors import ContainerError

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.engine import MANAGED, configured_proxies, disk_factor, image_id
from comfy_test.host.images.catalogue import ImageRecord
from comfy_test.host.images.comfyui import files_of
from comfy_test.host.images.commit_container import build_container, instructions_in, lines_of
from comfy_test.host.images.labels import label_instruction, labels_of
from comfy_test.host.images.registry import error_in
from comfy_test.host.images.spec import ImageSpec, places_in
from comfy_test.host.images.stages import Stage
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Estimate, Journal
from comfy_test.host.io.locks import building
from comfy_test.host.io.signals import stop_when, stoppable
from comfy_test.host.settings.sources import Sources, setting
from comfy_test.model.event import Entry
from comfy_test.model.job import BUNDLE
from comfy_test.model.lane import LaneImage, System
from comfy_test.model.secrets import credentials_in
from comfy_test.outage import outage_line

_BUILDER_NOISE = re.compile(r" ---> |Removing intermediate|Successfully |The command '|Step \d+/\d+ : ")
_DISK_FACTOR = 2.0
"""The factor for disk space during a build. A layer is on disk twice while it is committed."""
_IN_ONE_COMMIT = {
    "linux": ("base", "torch", "requirements", "lane", "static", "sidecar"),
    "wine": ("lane",),
    "windows": (),
}
"""The stages that can skip the engine's builder, which may compare all of an image's files for each instruction."""
_BESIDE_SECONDS = 5
"""The expected wait for a stage that was built in the background."""
_PRIOR_SECONDS = 60
"""The weight of the usual pace against the measured one, so that one short stage does not decide the estimate."""
_ASK = "import platform, torch; print(platform.python_version(), torch.__version__, torch.version.cuda)"
ASK_BUILD = (
    "import importlib.util, pathlib, runpy; torch = pathlib.Path(importlib.util.find_spec('torch').origin); "
    "cuda = runpy.run_path(str(torch.with_name('version.py')))['cuda']; "
    "print('cu' + cuda.replace('.', '') if cuda else 'cpu')"
)
"""A program that prints torch's build, such as `cu130`, without the seconds that importing torch takes."""


class Builder:
    """A builder of image stages on one Docker engine."""

    def __init__(self, client: DockerClient, sources: Sources, git: Git, journal: Journal) -> None:
        self._client, self._sources, self._git, self._journal = client, sources, git, journal

    def ensure(self, stages: Sequence[Stage], record: ImageRecord | None = None, again: bool = False) -> list[Stage]:
        """Build the image stages that the engine lacks, or all of them if `again` is set, and return those stages.

        They are built in order, except that a sidecar starts in the background as soon as its parent exists.
        """
        missing = [stage for stage in stages if again or image_id(self._client, stage.tag) is None]
        if not missing:
            return []
        if missing[0].system != "windows":  # A Windows container sees a disk of its own, not the engine's.
            self._check_disk_space(missing)
        beside = missing[-1] if (missing[-1].kind, missing[-1].system) == ("sidecar", "linux") else None
        expected = [_BESIDE_SECONDS if stage is beside and missing[1:] else _seconds_for(stage) for stage in missing]
        asks = next(filter(_parent_has_torch, missing), None)
        began, finish, removals = self._journal.now(), None, []
        with ThreadPoolExecutor(1) as remover, ExitStack() as stack:
            stack.callback(self._journal.show_estimate, None)
            for done, stage in enumerate(missing):
                if beside and not finish and stage is not beside and image_id(self._client, beside.parent):
                    finish = stack.enter_context(self._in_background(beside, again))
                if record and stage is asks:
                    installed = installed_build(self._client, stage.parent, stage.system)
                    record = record.model_copy(update={"torch_build": installed})
                pace = (self._journal.now() - began + _PRIOR_SECONDS) / (sum(expected[:done]) + _PRIOR_SECONDS)
                estimate = Estimate(pace * expected[done], pace * sum(expected[done + 1 :]))
                announce = partial(self._announce, stage, f"{done + 1} of {len(missing)}", estimate)
                if finish and stage is beside:
                    announce()
                    finish()
                else:
                    # Removing the stage's container deletes gigabytes, which the next stage need not wait for.
                    removals.append(remover.submit(self._build_once(stage, record, again, announce).close))
        for removal in removals:
            removal.result()
        return missing

    def _announce(self, stage: Stage, place: str, estimate: Estimate) -> None:
        self._journal.step(f"Building the {stage.kind} image ({place})", kind="slow")
        self._journal.show_estimate(estimate)

    def _build_once(
        self, stage: Stage, record: ImageRecord | None, again: bool, announce: Callable[[], None]
    ) -> ExitStack:
        """Build a stage, unless another run has built it in the meantime. Closing the result removes its container."""
        with building(stage.tag, self._journal), ExitStack() as container:
            if again or image_id(self._client, stage.tag) is None:
                announce()
                if _is_built_in_one_commit(stage):
                    self._build_in_one_commit(stage, labels_of(stage, record), container)
                else:
                    self._build(stage, labels_of(stage, record))
            return container.pop_all()

    @contextmanager
    def _in_background(self, stage: Stage, again: bool) -> Iterator[Callable[[], None]]:
        """Build a stage in a thread, and yield a function that waits for it. Leaving the block stops the build.

        The build's output is held back until that function is called, so that two logs are not mixed.
        """
        entries: SimpleQueue[Entry | None] = SimpleQueue()
        other = Builder(self._client, self._sources, self._git, Journal(io.StringIO(), listeners=[entries.put]))
        stop = threading.Event()

        def finish() -> None:
            for entry in stoppable(iter(entries.get, None)):
                self._journal.emit(entry.event)
            build.result()

        with ThreadPoolExecutor(1, initializer=stop_when, initargs=(stop,)) as pool:
            build = pool.submit(lambda: other._build_once(stage, None, again, lambda: None).close())
            build.add_done_callback(lambda _: entries.put(None))
            try:
                yield finish
            finally:
                stop.set()

    def _check_disk_space(self, missing: Sequence[Stage]) -> None:
        size = sum(stage.size_gb for stage in missing) * disk_factor(self._client)
        needed = size + (_DISK_FACTOR - 1) * max(stage.size_gb for stage in missing)
        free = free_gb(self._client, missing[0].parent)
        self._journal.step(
            f"Images to build, once: {', '.join(stage.kind for stage in missing)}. "
            f"They take about {size:.1f} GB; the engine has {free:.0f} GB free",
            kind="slow",
        )
        if free < needed:
            raise BrokenError(
                f"The engine has {free:.1f} GB of disk free, and building these images needs about {needed:.1f} GB. "
                "Free some (docker system df shows what takes it), or give the engine a larger disk."
            )

    def _build_in_one_commit(self, stage: Stage, labels: Mapping[str, str], held: ExitStack) -> None:
        done = held.enter_context(run_stage(self._client, stage, stage.parent, self._sources, self._git, self._journal))
        if done.exit_code != 0:
            raise BrokenError(explain_failure(stage, done.output))
        done.commit(stage.tag, labels)

    def _build(self, stage: Stage, labels: Mapping[str, str]) -> None:
        own = [
            Member("Dockerfile", stage.dockerfile + label_instruction(labels)),
            Member(".dockerignore", b"Dockerfile\n.dockerignore\n"),
        ]
        tail: deque[str] = deque(maxlen=200)
        with ExitStack() as stack:
            members = own + stack.enter_context(context_of(stage, self._git, self._journal))
            items = self._client.api.build(
                fileobj=stack.enter_context(archive_of(members)),
                custom_context=True,
                tag=stage.tag,
                buildargs={"PARENT": stage.parent, **arguments_of(stage, self._sources)},
                rm=True,  # Without this, Podman keeps a container for each instruction.
                forcerm=True,
                # The tags are the cache. The builder's own cache would restore a layer that was deleted as stale.
                nocache=True,
                decode=True,
            )
            unfinished = ""
            for item in stoppable(items):
                error = error_in(item)
                text = item.get("stream") or (f"\n{error}\n" if error else "")
                *lines, unfinished = lines_of(unfinished + text)
                for line in filter(str.strip, lines):
                    if not _BUILDER_NOISE.match(line):
                        self._journal.log(line, "build")
                        tail.append(line.strip())
                if error:
                    raise BrokenError(explain_failure(stage, list(tail)))


def _is_built_in_one_commit(stage: Stage) -> bool:
    """Return whether a stage's image is made with one `docker commit`, and not with `docker build`.

    A Debian mirror's login stays in apt's sources. Only `docker build` records it in the history, where `push` looks.
    """
    return stage.kind in _IN_ONE_COMMIT[stage.system] and not credentials_in(stage.args.get("DEBIAN_MIRROR") or "")


def _seconds_for(stage: Stage) -> float:
    """Return about how long a stage takes to build on two cores, with a fast network."""
    return 30 + 20 * stage.size_gb


def _parent_has_torch(stage: Stage) -> bool:
    """Return whether a stage's parent has torch. A portable bundle's has none, because the bundle includes torch."""
    return stage.kind == "requirements" or (stage.comfyui is not None and not stage.comfyui.is_bundle)


@dataclass(frozen=True)
class StageResult:
    """The result of running a stage's Dockerfile in a container that is not committed yet."""

    exit_code: int | None
    output: list[str]
    commit: Callable[[str, Mapping[str, str]], None]
    """A function that commits the container as an image, with a tag and labels."""


@contextmanager
def run_stage(
    client: DockerClient, stage: Stage, parent: str, sources: Sources, git: Git, journal: Journal
) -> Iterator[StageResult]:
    """Run a stage's Dockerfile in a container of `parent`, and yield the result while the container exists."""
    todo, output = instructions_in(stage.dockerfile.decode()), []

    def on_line(line: str) -> None:
        journal.log(line, "build")
        output.append(line.strip())

    def commit(tag: str, labels: Mapping[str, str]) -> None:
        draft.commit(tag, {**todo.labels, **labels}, todo.user, todo.variables, todo.command)

    with build_container(client, parent) as draft:
        with context_of(stage, git, journal) as members:
            code = draft.follow(todo, members, configured_proxies(client) | arguments_of(stage, sources), on_line)
        yield StageResult(code, output, commit)


def free_gb(client: DockerClient, image: str) -> float:
    """Return the engine's free disk space in GB.

    It is measured in a container, because the engine's disk may belong to a virtual machine or another host.
    """
    try:
        table = client.containers.run(
            image, ["-Pk", "/"], entrypoint="df", remove=True, network_mode="none", labels={MANAGED: "true"}
        )
    except ContainerError as error:
        raise BrokenError(f"The base image doesn't run: {error}. Check {setting('base_image')}.") from None
    return int(table.splitlines()[-1].split()[3]) * 1024 / 1e9


@contextmanager
def context_of(stage: Stage, git: Git, journal: Journal) -> Iterator[list[Member]]:
    """Yield a stage's build context, which is the files that `COPY .` copies."""
    members = [Member(name, content) for name, content in stage.files.items()]
    with ExitStack() as stack:
        files = stack.enter_context(files_of(stage.comfyui, git, journal)) if stage.comfyui else []
        folder = BUNDLE if stage.comfyui and stage.comfyui.is_bundle else "ComfyUI"
        yield members + [member.under(f"home/comfy/{folder}") for member in files]


def arguments_of(stage: Stage, sources: Sources) -> dict[str, str]:
    """Return a stage's build arguments, including the proxy variables."""
    return {name: value for name, value in stage.args.items() if value} | sources.proxy_environment()


def explain_failure(stage: Stage, output: Sequence[str]) -> str:
    """Return a message with the cause of a failed build, and the settings to check."""
    text = "\n".join(output)
    last_command = next((line for line in reversed(output) if line.startswith("$ ")), "")
    # Of the torch stage's two downloads, only the first reads the torch index.
    settings = stage.settings[:1] if "--no-deps" in last_command else [s for s in stage.settings if s != "torch_index"]
    advice = " and ".join(map(setting, settings))
    start = f"The {stage.kind} image can't be built"
    if "no space left on device" in text.lower():
        return f"{start}: the engine's disk is full. Free some, and run again."
    if stage.settings and (outage := outage_line(text)):
        if "certificate" in outage.lower():
            return f"{start}: {outage}. Behind a proxy that inspects TLS, set {setting('ca_bundle')}."
        return f"{start}: {outage}. Check {advice}, and {setting('proxy')} if this network needs one."
    ending = " | ".join(output[-3:])[-600:]
    if stage.comfyui and stage.comfyui.is_bundle:
        return f"{start}, as the bundle doesn't boot here even with no pack: {ending}. Try another release."
    if stage.comfyui:
        return (
            f"{start}, as ComfyUI itself doesn't boot: {ending}. An older ComfyUI needs packages of its own age: "
            f"for a plain folder, check that {setting('comfyui_date')} is that folder's own date."
        )
    if stage.args.get("DATE_OPTIONS"):
        advice += f"; if that index gives no upload dates, set {setting('comfyui_date')} to 'none'"
    return f"{start}: {ending}. Check {advice}."


def smoke_test(client: DockerClient, image: str, spec: ImageSpec) -> str:
    """Import torch in the image, and return the versions of Python, torch and CUDA as text."""
    python, torch, cuda = _answer(client, image, spec.lane, _ASK)[-3:]
    return f"Python {python} and torch {torch}, built {'for the CPU' if cuda == 'None' else f'for CUDA {cuda}'}"


def installed_build(client: DockerClient, image: str, system: System) -> str:
    """Return the build of torch that an image really has, whatever its index was expected to supply."""
    return _answer(client, image, LaneImage(torch_build="cpu", system=system), ASK_BUILD)[-1]


def _answer(client: DockerClient, image: str, lane: LaneImage, program: str) -> list[str]:
    command = [*(["wine"] if lane.system == "wine" else []), places_in(lane).python, "-c", program]
    limits: dict[str, Any] = {} if lane.system == "windows" else {"cap_drop": ["ALL"], "user": "1000:1000"}
    try:
        reply = client.containers.run(
            image, command, remove=True, network_mode="none", labels={MANAGED: "true"}, **limits
        )
    except ContainerError as error:
        cause = os.fsdecode(error.stderr or "").strip().rpartition("\n")[2]
        raise BrokenError(f"torch does not answer in {image}: {cause}") from None
    return list(reply.decode(errors="replace").split())
