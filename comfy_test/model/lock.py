"""lock.json: all that decided a run. What the run didn't get as far as is null or empty."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from comfy_test.model.base import Data
from comfy_test.model.config import FolderName, InstallRoute
from comfy_test.model.options import RunOptions
from comfy_test.model.signature import Signature
from comfy_test.model.workflow import Json

LOCK = "lock.json"

Commit = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]


class LockedPack(Data):
    name: Annotated[str, StringConstraints(pattern=r"^[^/\\]*[^/\\.][^/\\]*$")]
    origin: str | None = None
    commit: Commit | None = None
    branch: str | None = None
    dirty: bool = False
    content_hash: str
    """Of the names and contents of the files that went into the lane."""


class LockedImage(Data):
    tag: str
    id: str
    digests: tuple[str, ...] = ()
    """`repository@sha256:...`, for each registry that the engine knows to have it."""
    recipe: str
    """A hash of the tool's own part: its Dockerfiles and what they install for the runner or the sidecar."""


class ImageInputs(Data):
    """With ComfyUI, what rebuilds the images. A source that is null was the default."""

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
    source: str
    commit: Commit | None = None
    content_hash: str | None = None
    """Of a plain folder, which has no commit."""
    date: str | None = None
    version: str | None = None
    frontend_version: str | None = None
    stand_in: bool = False
    """The branch that was asked for could not be looked up, and this earlier commit took its place."""


class LockedImages(Data):
    lane: LockedImage
    sidecar: LockedImage | None = None
    inputs: ImageInputs


class DirectSource(Data):
    """Where a distribution came from that no index supplied."""

    url: str
    commit: str | None = None
    revision: str | None = None
    """The branch or tag that was asked for."""
    subdirectory: str | None = None


class Distribution(Data):
    version: str
    source: Literal["package-index", "torch-index", "local-wheel", "direct"] = "package-index"
    """`package-index` stands for the extra indexes too: installers don't record which one answered."""
    direct: DirectSource | None = None


class Settings(RunOptions):
    """The config in force, with what flags and variables added."""

    lane: str
    levels: tuple[str, ...]
    install_as: InstallRoute = "git"
    only_workflow: str | tuple[str, ...] | None = None
    """The names and globs of --workflow."""
    consumer_workflows: bool = True
    developer_workflows: bool = True
    timeout: Annotated[int, Field(gt=0)] = 3600
    browser_seconds: Annotated[float, Field(gt=0)] = 120
    memory_bytes: Annotated[int, Field(gt=0)] | None = None
    """Null unless it was set."""
    strict: bool = False
    update_goldens: bool = False
    python: str | None = None
    python_drawn_from: tuple[str, ...] = ()
    limits: dict[str, Annotated[int, Field(gt=0, lt=2**63)]] = {}
    """Those that --limit changed."""
    config_env: dict[str, str] = {}
    env: dict[str, str] = {}
    """From --env. A published lock has only the names."""
    secrets: tuple[str, ...] = ()
    """Names alone."""
    exercise_when_idle: bool = False
    neighbours: tuple[FolderName, ...] = ()
    """Which of the lock's `peers` are those."""
    config: Json = {}
    """[test], merged."""
    config_text: str | None = None
    """The file that --config named."""
    workflows: dict[str, str] = {}
    """The hash of each one's graph."""


class Gpu(Data):
    name: str
    driver: str | None = None


class Lock(Data):
    schema_version: int = Field(default=1, alias="schema")
    tool_version: str
    run_id: str
    timestamp: str
    lane: str
    """The folder's name, which may hold a variant."""
    verdict: Literal["passed", "failed", "broken"]
    pack: LockedPack | None = None
    peers: dict[FolderName, LockedPack] = {}
    settings: Settings | None = None
    images: LockedImages | None = None
    comfyui: LockedComfyUI | None = None
    python: str | None = None
    image_packages: dict[str, str] = {}
    """Before the pack."""
    packages: dict[str, Distribution] = {}
    """At the end of the run."""
    seeds: dict[str, dict[str, int]] = {}
    """For each workflow that ran, its seed widgets as `node id.input`. The generators' seed is in `settings`."""
    models: dict[str, str] = {}
    """The SHA-256 of each, by its path under models/."""
    hardware: dict[str, str] = {}
    gpu: Gpu | None = None
    nodes: dict[str, Signature] = {}
    outputs: dict[str, dict[str, str]] = {}
    """For each workflow, the hash of each thing that it showed, by `node id-position`."""
