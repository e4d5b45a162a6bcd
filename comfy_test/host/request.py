"""The request, which has what the user asked for with flags and variables."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from comfy_test.host.pack.files import MAX_BYTES
from comfy_test.host.pack.neighbours import Neighbour
from comfy_test.host.pack.trust import Trust
from comfy_test.host.pack.workflows import Filters
from comfy_test.host.settings.env import default_logs_folder
from comfy_test.host.settings.sources import Sources
from comfy_test.model.config import InstallRoute
from comfy_test.model.options import RunOptions
from comfy_test.model.secrets import is_secret_variable
from comfy_test.model.workflow import Workflow


@dataclass(frozen=True)
class Native:
    """The options of a run with no container. Only the command line can ask for such a run."""

    force: bool = False
    server_url: str | None = None
    installation: str | None = None
    cdp_port: int | None = None
    """The debugging port. This and `installation` are only for the Desktop app."""


@dataclass(frozen=True)
class Request:
    """Everything that the user asked for. A field that is None leaves the choice to the config."""

    pack: str = "."
    branch: str | None = None
    config: Path | None = None
    lanes: tuple[str, ...] = ("linux-cpu",)
    folder_name: str | None = None
    """The name of the lane's folder, in place of its variant's name."""
    neighbours: tuple[Neighbour, ...] = ()
    save_workflows: Path | None = None
    """The folder for the graphs that pass the `exercise` level. They are saved after the run."""
    install_as: tuple[InstallRoute, ...] = ()
    levels: tuple[str, ...] | None = None
    unnamed_levels: tuple[str, ...] | None = None
    """In a replay, the levels that the stored run had although its user did not name them. Otherwise it is None."""
    since: str | None = None
    """The tag or the commit that the `upgrade` level compares with."""
    last_level: str | None = None
    filters: Filters = field(default_factory=Filters)
    reported: Workflow | None = None
    """A workflow from a bug report, which takes the place of the pack's own."""
    comfyui_version: str | None = None
    python: str | None = None
    torch: str | None = None
    frontend: str | None = None
    """The frontend's version. This and the three fields above are each one version, or several with commas."""
    torch_build: str | None = None
    """The build that replaces the lane's own: that of a replayed run, or `cpu` for the self-check."""
    comfyui_args: tuple[str, ...] | None = None
    jobs: int = 1
    gpus: tuple[str, ...] = ()
    models: tuple[Path, ...] = ()
    download_models: bool = False
    timeout: int | None = None
    browser_seconds: float = 120
    strict: bool = False
    options: RunOptions = field(default_factory=RunOptions)
    update_goldens: bool = False
    """Whether a difference from a golden is only a note. The new goldens are stored after the run."""
    env: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    local_wheels: Path | None = None
    memory_bytes: int | None = None
    max_pack_bytes: int = MAX_BYTES
    sources: Sources = field(default_factory=Sources)
    refresh: bool = False
    download_cache: bool = False
    dependency_layer: bool = False
    """Whether to use a dependency layer. It and the download cache stay on the engine, for this pack only."""
    remove_in_background: bool = False
    """Whether a lane's containers are removed while its report is written. The process still waits for that."""
    logs: Path = field(default_factory=default_logs_folder)
    keep_clone: bool = False
    persist: bool = False
    run_url: str | None = None
    native: Native | None = None
    limits: dict[str, int] = field(default_factory=dict)
    """The changed fields of the job's limits."""
    allow_egress: tuple[tuple[str, int], ...] = ()
    """The private hosts and networks that a lane may reach, each with a port or with 0 for all.

    The URLs in the user's own --env and --secret count. Those of a replayed lock's `env` do not.
    """
    trust: Trust = field(default_factory=Trust)
    locked_memory_bytes: int | None = None
    """The memory limit from a lock, which may lower this machine's limit but never raise it."""

    def __post_init__(self) -> None:
        """Move each variable that looks like a secret from `env` to `secrets`."""
        secret = {name: value for name, value in self.env.items() if is_secret_variable(name, value)}
        object.__setattr__(self, "secrets", secret | self.secrets)
        object.__setattr__(self, "env", {name: value for name, value in self.env.items() if name not in secret})
