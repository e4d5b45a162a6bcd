"""What the user asked for, from flags and variables. None leaves a choice to the config."""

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


@dataclass(frozen=True)
class Native:
    """For a run with no container. Only the command line asks for one."""

    force: bool = False
    server_url: str | None = None
    installation: str | None = None
    cdp_port: int | None = None
    """These two are for the Desktop app."""


@dataclass(frozen=True)
class Request:
    pack: str = "."
    branch: str | None = None
    config: Path | None = None
    lanes: tuple[str, ...] = ("linux-cpu",)
    folder_name: str | None = None
    """For the lane's folder, in place of the one that follows from its variant."""
    neighbours: tuple[Neighbour, ...] = ()
    save_workflows: Path | None = None
    """For the graphs that pass the `exercise` level. Saving them is a step after the run."""
    install_as: tuple[InstallRoute, ...] = ()
    levels: tuple[str, ...] | None = None
    last_level: str | None = None
    filters: Filters = field(default_factory=Filters)
    comfyui_version: str | None = None
    python: str | None = None
    torch: str | None = None
    frontend: str | None = None
    """Each of the four is one version, or several with commas."""
    torch_build: str | None = None
    """In place of the lane's own: that of the run that is replayed, or `cpu` for the self-check."""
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
    """A difference from a golden is then only a note. Storing the new ones is a step after the run."""
    env: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    local_wheels: Path | None = None
    memory_bytes: int | None = None
    max_pack_bytes: int = MAX_BYTES
    sources: Sources = field(default_factory=Sources)
    refresh: bool = False
    download_cache: bool = False
    dependency_layer: bool = False
    """Both are kept on a Docker engine, for this pack alone."""
    remove_in_background: bool = False
    """A lane's containers may go while its report is written. The process still ends only after them."""
    logs: Path = field(default_factory=default_logs_folder)
    keep_clone: bool = False
    persist: bool = False
    run_url: str | None = None
    native: Native | None = None
    limits: dict[str, int] = field(default_factory=dict)
    """Fields of the job's limits."""
    allow_egress: tuple[tuple[str, int], ...] = ()
    """The private hosts and networks that a lane may reach, each with a port or with 0 for all.

    The URLs in the user's own --env and --secret count. Those of a replayed lock's `env` do not.
    """
    trust: Trust = field(default_factory=Trust)
    locked_memory_bytes: int | None = None
    """A lock's limit, which may lower this machine's and never raise it."""

    def __post_init__(self) -> None:
        """A variable that looks secret is one, however it was given."""
        secret = {name: value for name, value in self.env.items() if is_secret_variable(name, value)}
        object.__setattr__(self, "secrets", secret | self.secrets)
        object.__setattr__(self, "env", {name: value for name, value in self.env.items() if name not in secret})
