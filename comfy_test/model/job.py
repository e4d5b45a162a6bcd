"""The job: one document with everything decided. The runner reads no config and no setting."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import Field

from comfy_test.model.base import Data
from comfy_test.model.config import InstallRoute, TestConfig
from comfy_test.model.lock import Distribution
from comfy_test.model.options import RunOptions
from comfy_test.model.workflow import Workflow

TargetKind = Literal["venv", "portable", "wine", "wine-portable", "attached"]
"""What the pack's Python is: runner/targets/."""

BUNDLE = "ComfyUI_windows_portable"
"""The folder that the portable bundle unpacks to."""
FEWEST_RUNS_FOR_MEMORY = 3
"""One to warm up, and two that must both add some."""


class Places(Data):
    """Where things are, as the runner sees them."""

    python: str = "/home/comfy/venv/bin/python"
    uv: str = "/opt/comfy-test/venv/bin/uv"
    comfyui: str = "/home/comfy/ComfyUI"
    baseline: str = "/opt/comfy-test/baseline.json"
    boot_bytecode: str = "/home/comfy/.boot-bytecode.bin"
    build_log: str = "/opt/comfy-test/record/build.log"
    packs: str = "/inbox/packs"
    """Holds the source of the pack and of each peer, by name."""
    work: str = "/home/comfy/work"
    events: str = "/home/comfy/work/events.jsonl"
    shell_setup: str = "/home/comfy/work/shell.sh"
    output: str = "/outbox"
    rounds: str = "/inbox/rounds"
    """Under --watch, each later job arrives in a numbered folder here."""
    answers: str = "/inbox/answers"
    """The host's, each under the number of the runner's question."""
    download_cache: str | None = None

    @property
    def custom_nodes(self) -> Path:
        return Path(self.comfyui, "custom_nodes")


class JobPack(Data):
    name: str
    folder: str
    """Its name under custom_nodes, which depends on the install route."""
    origin: str | None = None
    """A URL that people can clone."""
    files: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    """Files of the source that the install route doesn't deliver."""
    submodules: tuple[str, ...] = ()


class JobNeighbour(Data):
    pack: JobPack
    workflows: tuple[Workflow, ...] = ()


class JobModel(Data):
    path: str
    """Under ComfyUI's models folder."""
    file: str
    """Where it is mounted."""
    sha256: str | None = None
    url: str | None = None
    """Both are known for one from the cache."""


class Limits(Data):
    workflow_seconds: int = 3600
    install_seconds: int = 3600
    """For each command of the install."""
    boot_seconds: int = 600
    constructors_seconds: int = 240
    browser_seconds: float = 120
    socket_down_seconds: int = 30
    hook_seconds: int = 3600
    hold_seconds: int = 600
    """How long a finished runner waits to be collected."""
    log_lines: int = 1_000_000
    memory_bytes: int | None = None
    log_bytes: int = 256 * 2**20
    run_seconds: int = 24 * 3600
    processes: int = 4096
    disk_bytes: int = 64 * 2**30
    output_bytes: int = 8 * 2**30
    output_files: int = 100_000
    workflow_bytes: int = 32 * 2**20


class SidecarJob(Data):
    port: int = 8189
    token: str
    width: int
    height: int
    patience_seconds: float
    """For any one thing asked of the page."""
    env: dict[str, str] = {}
    """Proxy settings, for scripts that a pack loads from elsewhere."""
    chromium: str | None = ""
    """Its program. Empty for the image's, and None for Playwright's own."""
    cdp_port: int | None = None
    """Of an app whose window is driven, in place of a browser."""


class Attached(Data):
    """A ComfyUI that the runner does not start itself."""

    url: str
    app: tuple[str, ...] = ()
    """The command of the Desktop app, which starts it. With none, it is running already."""
    log_file: str | None = None
    python: str = ""
    scripts: tuple[str, ...] = ()
    """Both are known of one that is running."""


class GoldensJob(Data):
    backend: str = "cpu"
    tolerances: dict[str, float] = {}
    """For each workflow whose outputs are compared."""
    updating: bool = False


class ExerciseJob(Data):
    by_name: bool = False
    """The user named the level, so it runs even where the network can't be cut."""
    when_idle: bool = False
    """It is added if none of the pack's workflows can run."""
    for_a_suite: bool = False
    """The passing graphs will be kept as the pack's own workflows."""


class Change(Data):
    """What was saved since a watched lane's last job."""

    reach: Literal["workflows", "scripts", "code"]
    """How much must run again, at the least."""
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    """Files and folders."""
    scripts: tuple[str, ...] = ()
    """Those of both that are no workflows."""
    workflows: tuple[str, ...] | None = None
    """The names of those to check again, unless that is all."""


class Job(RunOptions):
    schema_version: int = Field(default=1, alias="schema")
    platform: str
    target: TargetKind = "venv"
    pack: JobPack
    peers: tuple[JobPack, ...] = ()
    neighbours: tuple[JobNeighbour, ...] = ()
    install_as: InstallRoute = "git"
    levels: tuple[str, ...]
    skipped_levels: dict[str, str] = {}
    workflows: tuple[Workflow, ...] = ()
    workflow_filter: str | None = None
    cuda_workflows: tuple[str, ...] = ()
    config: TestConfig
    """With the flags and variables merged in."""
    comfyui_commit: str | None = None
    cuda: str | None = None
    """On a CUDA lane, its version."""
    models: tuple[JobModel, ...] = ()
    gpu_only: bool = False
    cuda_packages: tuple[str, ...] = ()
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    """The names of the secret variables among `env`."""
    secret_values: tuple[str, ...] = ()
    """What no output may show, of all that this job holds."""
    exercise: ExerciseJob = ExerciseJob()
    goldens: GoldensJob = GoldensJob()
    image_packages: dict[str, str] = {}
    pins: dict[str, Distribution] = {}
    """With `image_packages`, from the lock that a replay follows."""
    listen: str = "127.0.0.1"
    port: int = 8188
    for_a_person: bool = False
    """Somebody will use the lane once the levels have run."""
    under_layer: dict[str, str] | None = None
    """If the image has a dependency layer: the packages that it had without."""
    watched: bool = False
    """Further jobs may follow, each with a `change`."""
    change: Change | None = None
    sidecar: SidecarJob | None = None
    signing_key: str = ""
    """It signs the runner's events and the host's later messages. No file that the pack can read may hold it."""
    cache_key: str = ""
    """It signs the download cache's manifest, and is kept from the pack too."""
    places: Places = Places()
    limits: Limits = Limits()
    attached: Attached | None = None

    def without_keys(self) -> Job:
        """Returns the job as the pack may see it."""
        return self.model_copy(update={"sidecar": None, "signing_key": "", "cache_key": ""})

    @property
    def server_url(self) -> str:
        return self.attached.url if self.attached else f"http://127.0.0.1:{self.port}"
