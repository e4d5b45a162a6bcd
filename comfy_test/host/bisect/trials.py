"""Runs the one pack on any commit of a history, as an ordinary lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from docker import DockerClient

from comfy_test.errors import ConfigError
from comfy_test.host.bisect.frozen import frozen
from comfy_test.host.bisect.history import Commit, History, comfyui_at
from comfy_test.host.images.choose import Images, choose_temporary_images
from comfy_test.host.images.temporary import TemporaryImages, UnusableComfyUIError
from comfy_test.host.images.wanted import Wanted
from comfy_test.host.journal import Journal, Listener
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.config import read_config
from comfy_test.host.plan import plan_run
from comfy_test.host.request import Request
from comfy_test.host.run import run_on_docker
from comfy_test.host.world import World


@dataclass(frozen=True)
class Trial:
    run: LaneRun
    unusable: bool = False
    """ComfyUI itself didn't install or boot; the run's reason says how."""


Try = Callable[[Commit, Request], Trial]


@dataclass(frozen=True)
class Subject:
    """What is the same in every step."""

    request: Request
    pack: Checkout
    foreign: bool
    scratch: Path
    """Peer packs are cloned here, once."""


def subject_of(request: Request, scratch: Path) -> Subject:
    world = World(request, scratch)
    pack = world.pack()
    # From the originals, so that a message about a wrong config names the user's own file.
    plans = plan_run(request, pack, read_config(pack.root, pack.source.files, request.config), world.git)
    if len(plans) > 1:
        raise ConfigError(
            f"bisect searches one lane, and this is a matrix of {len(plans)}: {', '.join(p.name for p in plans)}. "
            "Choose one that fails, with a single --lane, --python, --torch-version and --install-as."
        )
    request, pack = frozen(request, pack, scratch, world.git)
    # A Python that the config leaves to chance is drawn once.
    return Subject(replace(request, python=plans[0].wanted.python), pack, world.foreign, scratch)


@dataclass(frozen=True)
class Trials:
    subject: Subject
    history: History
    images: TemporaryImages
    listeners: Sequence[Listener]

    def __call__(self, commit: Commit, request: Request) -> Trial:
        world = _AtCommit(self, commit, replace(request, comfyui_version=commit.sha))
        [run] = run_on_docker(world.request, self.listeners, lambda *_: world)
        if run.results.interrupted:
            raise KeyboardInterrupt
        return Trial(run, world.unusable)


class _AtCommit(World):
    def __init__(self, trials: Trials, commit: Commit, request: Request) -> None:
        super().__init__(request, trials.subject.scratch)
        self._trials, self._commit = trials, commit
        self.foreign, self.unusable = trials.subject.foreign, False

    def pack(self) -> Checkout:
        return self._trials.subject.pack

    def images(self, client: DockerClient, wanted: Wanted, journal: Journal) -> Images:
        try:
            if self._commit.requirements is None:
                raise UnusableComfyUIError("This commit of ComfyUI has no requirements.txt.")
            comfyui = comfyui_at(self._commit, self._trials.history, wanted.sources, self.git)
            if comfyui.as_of:
                journal.step(f"ComfyUI {self._commit.sha[:8]} gets the packages released before {comfyui.as_of}")
            wanted = replace(wanted, comfyui=comfyui)
            return choose_temporary_images(client, wanted, self.git, journal, self._trials.images)
        except UnusableComfyUIError:
            self.unusable = True
            raise

    def self_check(self, run: Callable[[], None]) -> None:
        try:
            run()
        except UnusableComfyUIError:
            self.unusable = True
            raise
