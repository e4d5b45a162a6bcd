"""The job, which is the one document that tells the runner what to do. The runner reads no config or setting."""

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
"""The kind of Python that the pack is installed into. runner/targets/ has a class for each kind."""

BUNDLE = "ComfyUI_windows_portable"
"""The folder that the portable bundle unpacks to."""
FEWEST_RUNS_FOR_MEMORY = 3
"""The number of runs that the leak check needs: one to warm up, and two that must both add memory."""


class Places(Data):
    """The paths of the lane's programs, files and folders, as the runner sees them."""

    python: str = "/home/comfy/venv/bin/python"
    uv: str = "/opt/comfy-test/venv/bin/uv"
    comfyui: str = "/home/comfy/ComfyUI"
    baseline: str = "/opt/comfy-test/baseline.json"
    boot_bytecode: str = "/home/comfy/.boot-bytecode.bin"
    build_log: str = "/opt/comfy-test/record/build.log"
    packs: str = "/inbox/packs"
    """The folder that holds the source of the pack and of each peer, by name."""
    work: str = "/home/comfy/work"
    events: str = "/home/comfy/work/events.jsonl"
    shell_setup: str = "/home/comfy/work/shell.sh"
    output: str = "/outbox"
    rounds: str = "/inbox/rounds"
    """Under --watch, each later job arrives in a numbered folder here."""
    answers: str = "/inbox/answers"
    """The folder of the host's answers. Each file is named after the number of the runner's question."""
    download_cache: str | None = None

    @property
    def custom_nodes(self) -> Path:
        """The folder from which ComfyUI loads packs."""
        return Path(self.comfyui, "custom_nodes")


class JobPack(Data):
    """A pack that the runner installs, with the list of its files."""

    name: str
    folder: str
    """The pack's folder name under custom_nodes, which depends on the install route."""
    origin: str | None = None
    """A URL that people can clone."""
    files: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    """Files of the source that the install route doesn't deliver."""
    submodules: tuple[str, ...] = ()


class JobNeighbour(Data):
    """A pack that the pack under test is tested beside, with its own workflows."""

    pack: JobPack
    workflows: tuple[Workflow, ...] = ()


class JobModel(Data):
    """A model file that is mounted into the lane."""

    path: str
    """The model's path under ComfyUI's models folder."""
    file: str
    """The path at which the file is mounted."""
    sha256: str | None = None
    url: str | None = None
    """The URL that the model came from. This and `sha256` are known for a model from the cache."""


class Limits(Data):
    """The limits on the time, memory, processes and output of a lane."""

    workflow_seconds: int = 3600
    install_seconds: int = 3600
    """The time limit for each command of the install."""
    boot_seconds: int = 600
    constructors_seconds: int = 240
    browser_seconds: float = 120
    socket_down_seconds: int = 30
    hook_seconds: int = 3600
    hold_seconds: int = 600
    """How long a finished runner waits for the host to collect its files."""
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
    """The document that tells the sidecar which browser to drive and where to listen for the runner."""

    port: int = 8189
    token: str
    width: int
    height: int
    patience_seconds: float
    """The time limit for any one request to the page."""
    env: dict[str, str] = {}
    """Proxy settings, for scripts that a pack loads from elsewhere."""
    chromium: str | None = ""
    """The path of Chromium. An empty string means the image's, and None means Playwright's own."""
    cdp_port: int | None = None
    """The debugging port of an app whose window is driven instead of a browser."""


class Attached(Data):
    """A ComfyUI that the runner does not start itself."""

    url: str
    app: tuple[str, ...] = ()
    """The command of the Desktop app, which starts ComfyUI. If it is empty, ComfyUI is running already."""
    log_file: str | None = None
    python: str = ""
    scripts: tuple[str, ...] = ()
    """The scripts that the server serves. These and `python` are known only if it is running already."""


class GoldensJob(Data):
    """The part of a job that says which workflows are compared with goldens, and how strictly."""

    backend: str = "cpu"
    tolerances: dict[str, float] = {}
    """The tolerance for each workflow whose outputs are compared."""
    updating: bool = False


class ExerciseJob(Data):
    """The part of a job that says why the `exercise` level runs."""

    by_name: bool = False
    """Whether the user named the level. It then runs even where the network can't be cut."""
    for_a_suite: bool = False
    """Whether the graphs that pass will be saved as the pack's own workflows."""


class RuleViolation(Data):
    """A place at which ruff found that the pack breaks one of the Registry's code rules."""

    rule: str
    file: str
    line: int


class RegistryJob(Data):
    """The inputs of the `registry` level. The host collects them, because that needs git and ruff."""

    left_out: dict[str, str] = {}
    """The pack's files that its archive would lack, each with a reason such as `git does not track it`."""
    violations: tuple[RuleViolation, ...] = ()


class EarlierRelease(Data):
    """The release that the `upgrade` level compares the pack with."""

    ref: str
    pack: JobPack | None = None
    """The release's files. The host sets this field and `workflows` after it has checked the release out."""
    workflows: tuple[Workflow, ...] = ()
    problem: str | None = None
    """Why the host could not check the release out."""


class Change(Data):
    """The files that the user saved since the previous job of a lane under --watch."""

    reach: Literal["workflows", "scripts", "code"]
    """The least that must run again because of this change."""
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    """The files and folders that were removed."""
    scripts: tuple[str, ...] = ()
    """The changed and removed paths that are not workflows."""
    workflows: tuple[str, ...] | None = None
    """The names of the workflows to check again, or None to check all of them."""


class Job(RunOptions):
    """All that the runner needs to know in order to test a pack in one lane."""

    schema_version: int = Field(default=1, alias="schema")
    platform: str
    target: TargetKind = "venv"
    pack: JobPack
    peers: tuple[JobPack, ...] = ()
    neighbours: tuple[JobNeighbour, ...] = ()
    install_as: InstallRoute = "git"
    levels: tuple[str, ...]
    skipped_levels: dict[str, str] = {}
    unnamed_levels: tuple[str, ...] = ()
    """The levels that run although the user did not name them. Their errors are reported as warnings."""
    workflows: tuple[Workflow, ...] = ()
    workflow_filter: str | None = None
    cuda_workflows: tuple[str, ...] = ()
    config: TestConfig
    """The [test] table, with the flags and environment variables merged in."""
    comfyui_commit: str | None = None
    cuda: str | None = None
    """The CUDA version on a CUDA lane, and None on other lanes."""
    simulated_gpu: Literal["off", "repeat", "lane"] = "off"
    """When ComfyUI has a simulated GPU: never, only while `exercise` repeats some graphs, or for the whole lane."""
    models: tuple[JobModel, ...] = ()
    gpu_only: bool = False
    cuda_packages: tuple[str, ...] = ()
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    """The names of the secret variables among `env`."""
    secret_values: tuple[str, ...] = ()
    """The values in this job that no output may show."""
    exercise: ExerciseJob = ExerciseJob()
    goldens: GoldensJob = GoldensJob()
    registry: RegistryJob = RegistryJob()
    earlier: EarlierRelease | None = None
    image_packages: dict[str, str] = {}
    pins: dict[str, Distribution] = {}
    """The packages of the lock that a replay follows. `image_packages` comes from the same lock."""
    pins_replace_image: bool = False
    """Whether `pins` come from a bug report. They then replace the image's versions, where a wheel is available."""
    listen: str = "127.0.0.1"
    port: int = 8188
    for_a_person: bool = False
    """Whether a person will use the lane after the levels have run."""
    under_layer: dict[str, str] | None = None
    """If the image has a dependency layer, the packages that the image had without that layer."""
    watched: bool = False
    """Whether further jobs may follow in this lane, each with a `change`."""
    change: Change | None = None
    sidecar: SidecarJob | None = None
    signing_key: str = ""
    """The key that signs the runner's events and the host's later messages.

    No file that the pack can read may hold it.
    """
    cache_key: str = ""
    """The key that signs the download cache's manifest. The pack must not see this key either."""
    places: Places = Places()
    limits: Limits = Limits()
    attached: Attached | None = None

    def without_keys(self) -> Job:
        """Return a copy of the job without its keys and the sidecar's token, which the pack may see."""
        return self.model_copy(update={"sidecar": None, "signing_key": "", "cache_key": ""})

    @property
    def server_url(self) -> str:
        """The URL at which the runner reaches ComfyUI."""
        return self.attached.url if self.attached else f"http://127.0.0.1:{self.port}"
