"""The format of lock.json, which records the inputs of a run. What the run did not reach is null or empty."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from comfy_test.model.base import Data
from comfy_test.model.config import FolderName, InstallRoute
from comfy_test.model.options import RunOptions
from comfy_test.model.signature import Signature
from comfy_test.model.workflow import Json, StandIns, Workflow

LOCK = "lock.json"

Commit = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]


class LockedPack(Data):
    """The exact source of a pack that was installed in the lane."""

    name: Annotated[str, StringConstraints(pattern=r"^[^/\\]*[^/\\.][^/\\]*$")]
    origin: str | None = None
    commit: Commit | None = None
    branch: str | None = None
    dirty: bool = False
    content_hash: str
    """The hash of the names and contents of the files that went into the lane."""
    release: str | None = None
    """The pack as `id@version`, if it came from the Comfy Registry."""


class LockedImage(Data):
    """The exact image that a container of the run was started from."""

    tag: str
    id: str
    digests: tuple[str, ...] = ()
    """The image as `repository@sha256:...`, for each registry that the engine knows to have it."""
    recipe: str
    """The hash of comfy-test's Dockerfiles and of what they install for the runner or the sidecar."""


class ImageInputs(Data):
    """All that is needed to rebuild the images, apart from ComfyUI. A source that is null was the default."""

    architecture: str
    python: str
    torch: str
    torch_build: str
    frontend: str | None = None
    """The release that took the place of the one that ComfyUI pins."""
    base_image: str | None = None
    debian_mirror: str | None = None
    torch_index: str | None = None
    package_index: str | None = None
    extra_indexes: tuple[str, ...] = ()
    debian_packages: tuple[str, ...] = ()
    cuda_toolkit: bool = False
    conda_channel: str | None = None


class LockedComfyUI(Data):
    """The exact ComfyUI that the run used."""

    source: str
    commit: Commit | None = None
    content_hash: str | None = None
    """The hash of the files, if ComfyUI came from a plain folder that has no commit."""
    date: str | None = None
    version: str | None = None
    frontend_version: str | None = None
    stand_in: bool = False
    """Whether this is an earlier commit, used because the requested branch could not be looked up."""


class LockedImages(Data):
    """The images of the lane and the sidecar, with the inputs that they were built from."""

    lane: LockedImage
    sidecar: LockedImage | None = None
    inputs: ImageInputs


class DirectSource(Data):
    """The URL of a distribution that did not come from a package index."""

    url: str
    commit: str | None = None
    revision: str | None = None
    """The branch or tag that was asked for."""
    subdirectory: str | None = None


class Distribution(Data):
    """An installed Python package, with its version and where it came from."""

    version: str
    source: Literal["package-index", "torch-index", "local-wheel", "direct"] = "package-index"
    """Where it came from. `package-index` includes extra indexes, as installers don't record which one."""
    direct: DirectSource | None = None


class Settings(RunOptions):
    """The settings that the run used: the config, with what flags and environment variables added."""

    lane: str
    levels: tuple[str, ...]
    unnamed_levels: tuple[str, ...] = ()
    """The levels that ran without being named by the user, and whose errors were therefore warnings."""
    since: str | None = None
    """The name of the release that the `upgrade` level compared with."""
    stand_ins: bool = False
    """Whether stand-ins were on. A lock that lacks this field is from a release that had none."""
    install_as: InstallRoute = "git"
    only_workflow: str | tuple[str, ...] | None = None
    """The names and globs of --workflow."""
    consumer_workflows: bool = True
    developer_workflows: bool = True
    timeout: Annotated[int, Field(gt=0)] = 3600
    browser_seconds: Annotated[float, Field(gt=0)] = 120
    memory_bytes: Annotated[int, Field(gt=0)] | None = None
    """The lane's memory limit, or null if the user did not set one."""
    strict: bool = False
    update_goldens: bool = False
    python: str | None = None
    python_drawn_from: tuple[str, ...] = ()
    limits: dict[str, Annotated[int, Field(gt=0, lt=2**63)]] = {}
    """The limits that --limit changed."""
    config_env: dict[str, str] = {}
    env: dict[str, str] = {}
    """The variables from --env. A published lock has only their names."""
    secrets: tuple[str, ...] = ()
    """The names of the secret variables, without their values."""
    exercise_when_idle: bool = False
    """Whether the runner could add `exercise` to `levels` by itself. Only locks of earlier releases have it set."""
    exercise_left_out: bool = False
    """Whether the command line left out `exercise`, which the config alone would have run."""
    neighbours: tuple[FolderName, ...] = ()
    """The names of those entries in the lock's `peers` that are neighbours."""
    config: Json = {}
    """The [test] table, with the flags and environment variables merged in."""
    config_text: str | None = None
    """The content of the file that --config named."""
    workflows: dict[str, str] = {}
    """The hash of each workflow's graph, by the workflow's name."""
    reported: Workflow | None = None
    """The workflow that `repro` ran in place of the pack's own."""


class Gpu(Data):
    """The GPU that the run used, and the version of its driver."""

    name: str
    driver: str | None = None


class Lock(Data):
    """The recorded inputs of one lane's run, which `rerun` repeats."""

    schema_version: int = Field(default=1, alias="schema")
    tool_version: str
    run_id: str
    timestamp: str
    lane: str
    """The name of the lane's folder, which may include a variant."""
    verdict: Literal["passed", "failed", "broken"]
    pack: LockedPack | None = None
    earlier: LockedPack | None = None
    """The release that the `upgrade` level compared with."""
    peers: dict[FolderName, LockedPack] = {}
    workflow_peers: tuple[FolderName, ...] = ()
    """The names of those entries in `peers` that --with-peers found."""
    settings: Settings | None = None
    images: LockedImages | None = None
    comfyui: LockedComfyUI | None = None
    python: str | None = None
    image_packages: dict[str, str] = {}
    """The packages that were installed before the pack was."""
    packages: dict[str, Distribution] = {}
    """The packages that were installed at the end of the run."""
    seeds: dict[str, dict[str, int]] = {}
    """For each workflow that ran, its seed widgets as `node id.input`. The generators' seed is in `settings`."""
    models: dict[str, str] = {}
    """The SHA-256 of each model, by its path under models/."""
    hardware: dict[str, str] = {}
    gpu: Gpu | None = None
    nodes: dict[str, Signature] = {}
    outputs: dict[str, dict[str, str]] = {}
    """For each workflow, the hash of each of its outputs, by `node id-position`."""
    stand_ins: dict[str, StandIns] = {}
    """For each workflow that ran with stand-ins, what they were."""

    def unlike_workflows(self, other: Lock) -> list[str]:
        """Return the workflows that ran in both runs with different stand-ins, so that their outputs must differ."""
        mine, theirs = ({*lock.seeds, *lock.outputs, *lock.stand_ins} for lock in (self, other))
        return sorted(name for name in mine & theirs if self.stand_ins.get(name) != other.stand_ins.get(name))
