"""The code that runs one pack on any commit of ComfyUI, as an ordinary lane.

Every step tests a copy of the pack and its config, so that a file saved during the search changes nothing.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from docker import DockerClient

from comfy_test.errors import ConfigError
from comfy_test.host.features.bisect.history import Commit, History, comfyui_at
from comfy_test.host.images.choose import Images, choose_temporary_images
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.images.temporary import TemporaryImages, UnusableComfyUIError
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal, Listener
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.config import read_config
from comfy_test.host.pack.files import list_files
from comfy_test.host.pack.kept import keep
from comfy_test.host.plan.plan import plan_run
from comfy_test.host.request import Request
from comfy_test.host.run import run_on_docker
from comfy_test.model.job import ExerciseJob, Job


@dataclass(frozen=True)
class CommitRun:
    """The run of the pack on one commit."""

    run: LaneRun
    unusable: bool = False
    """Whether ComfyUI itself failed to install or boot. The run's reason has the details."""


RunCommit = Callable[[Commit, Request], CommitRun]


@dataclass(frozen=True)
class Subject:
    """The pack and the request, which are the same in every step of a search."""

    request: Request
    pack: Checkout
    pack_is_untrusted: bool
    scratch: Path
    """The folder into which peer packs are cloned once."""
    exercise: ExerciseJob = field(default_factory=ExerciseJob)
    """The user's own choice for `exercise`."""


def subject_of(request: Request, scratch: Path) -> Subject:
    """Open and copy the pack for a search. Raise ConfigError if the request has more than one lane."""
    resolver = Resolver(request, scratch)
    pack = resolver.pack()
    # The plan uses the original files, so that a message about a wrong config names the user's own file.
    plans = plan_run(request, pack, read_config(pack.root, pack.source.files, request.config), resolver.git)
    if len(plans) > 1:
        raise ConfigError(
            f"bisect searches one lane, and this is a matrix of {len(plans)}: {', '.join(p.name for p in plans)}. "
            "Choose one that fails, with a single --lane, --python, --torch-version and --install-as."
        )
    request, pack = frozen(request, pack, scratch, resolver.git)
    # If the config picks a random Python, all steps use the same one.
    request = replace(request, python=plans[0].spec.python)
    return Subject(request, pack, resolver.pack_is_untrusted, scratch, plans[0].job.exercise)


@dataclass(frozen=True)
class CommitRunner:
    """A callable that runs the pack on one commit, in temporary images."""

    subject: Subject
    history: History
    images: TemporaryImages
    listeners: Sequence[Listener]

    def __call__(self, commit: Commit, request: Request) -> CommitRun:
        """Run the pack on `commit`, and return that run."""
        resolver = _AtCommit(self, commit, replace(request, comfyui_version=commit.sha))
        [run] = run_on_docker(resolver.request, self.listeners, lambda *_: resolver)
        if run.results.interrupted:
            raise KeyboardInterrupt
        return CommitRun(run, resolver.unusable)


class _AtCommit(Resolver):
    def __init__(self, runner: CommitRunner, commit: Commit, request: Request) -> None:
        super().__init__(request, runner.subject.scratch)
        self._runner, self._commit = runner, commit
        self.pack_is_untrusted, self.unusable = runner.subject.pack_is_untrusted, False

    def pack(self) -> Checkout:
        return self._runner.subject.pack

    def job(self, job: Job) -> Job:
        # The search names levels in order to run less. Only the user may give generated graphs the network.
        return job.model_copy(update={"exercise": self._runner.subject.exercise})

    def images(self, client: DockerClient, spec: ImageSpec, journal: Journal) -> Images:
        try:
            if self._commit.requirements is None:
                raise UnusableComfyUIError("This commit of ComfyUI has no requirements.txt.")
            comfyui = comfyui_at(self._commit, self._runner.history, spec.sources, self.git)
            if comfyui.as_of:
                journal.step(f"ComfyUI {self._commit.sha[:8]} gets the packages released before {comfyui.as_of}")
            spec = replace(spec, comfyui=comfyui)
            return choose_temporary_images(client, spec, self.git, journal, self._runner.images)
        except UnusableComfyUIError:
            self.unusable = True
            raise

    def self_check(self, run: Callable[[], None]) -> None:
        try:
            run()
        except UnusableComfyUIError:
            self.unusable = True
            raise


def frozen(request: Request, pack: Checkout, scratch: Path, git: Git) -> tuple[Request, Checkout]:
    """Copy the pack and its config into `scratch`, and return the request and the pack that use the copies."""
    # The origin is removed because `keep` does not copy a large pack that has one.
    copy = replace(keep(replace(pack, origin=None), scratch.resolve()), origin=pack.origin)
    # A config that git ignores doesn't go into the lane, but it is still read.
    _copy(pack.root, (file.name for file in pack.root.glob("*.toml") if file.is_file()), copy.root)
    if request.config is None or not request.config.is_file():
        return request, copy
    config = request.config.resolve()
    if config.parent == pack.root:
        folder, beside = copy.root, []
    else:  # Workflows are looked for beside the config, so they are copied too.
        paths = list_files(config.parent, git, [request.logs, scratch.resolve()], request.max_pack_bytes).paths
        folder, beside = scratch / "config", [path for path in paths if path.lower().endswith(".json")]
    _copy(config.parent, [config.name, *beside], folder)
    return replace(request, config=folder / config.name), copy


def _copy(root: Path, names: Iterable[str], into: Path) -> None:
    for name in names:
        if not (into / name).exists():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, into / name)
