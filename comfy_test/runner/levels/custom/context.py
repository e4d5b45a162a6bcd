"""The `ctx` object that a pack's custom hook gets."""

from __future__ import annotations

import platform
import re
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any, BinaryIO

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.model.base import Data
from comfy_test.model.event import LaneEntry, Log
from comfy_test.model.job import Job
from comfy_test.model.levels import LEVELS
from comfy_test.model.signing import unverified

TestLevel = Enum("TestLevel", {name.upper(): name for name in LEVELS}, type=str)  # type: ignore[misc]

_IMPORT_ERROR = re.compile(r"IMPORT FAILED|Cannot import .* module for custom nodes")


class HookJob(Data):
    """What the runner passes to the hook's process: the job, facts about the server, and the verdict file's path."""

    job: Job
    server_pid: int | None
    comfyui_version: str | None
    registered_nodes: tuple[str, ...]
    stubbed: tuple[str, ...]
    verdict: str


@dataclass(frozen=True)
class Paths:
    """The lane's main folders and the pack's Python, which a hook gets as `ctx.paths`."""

    work_dir: Path
    comfyui_dir: Path
    custom_nodes_dir: Path
    python: Path


@dataclass(frozen=True)
class WorkflowLists:
    """The pack's workflow files and their time limit, which a hook gets as `ctx.config.workflow`."""

    workflows: list[Path]
    cpu: list[Path]
    cuda: list[Path]
    timeout: int


@dataclass(frozen=True)
class Config:
    """The settings of the run, which a hook gets as `ctx.config`."""

    name: str
    comfyui_version: str
    python_version: str
    torch_version: str | None
    res: int
    custom: str | None
    extra_pip_indices: list[str]
    levels: list[Enum]
    workflow: WorkflowLists


class ServerHandle:
    """The running ComfyUI, which a hook gets as `ctx.server`.

    The runner owns the server's process, so its log lines are read from the runner's events.
    """

    def __init__(self, base_url: str, pid: int | None, events: Path) -> None:
        self.base_url, self.pid = base_url, pid
        self._events = events
        self._listeners: dict[Callable[[str], None], tuple[threading.Event, threading.Thread]] = {}

    def get_api(self) -> ComfyUIClient:
        """Return a new client for the server's HTTP API."""
        return ComfyUIClient(self.base_url)

    def get_import_errors(self) -> list[str]:
        """Return the server's log lines which say that a pack failed to import."""
        with self._events.open("rb") as file:
            return [line for line in _server_lines(file) if _IMPORT_ERROR.search(line)]

    def add_log_listener(self, listener: Callable[[str], None]) -> None:
        """Call `listener` from a background thread with each line that the server logs from now on."""
        file, removed = self._events.open("rb"), threading.Event()
        list(_server_lines(file))

        def relay() -> None:
            with file:
                last = False
                while not last:
                    last = removed.wait(0.02)
                    for line in _server_lines(file):
                        listener(line)

        self._listeners[listener] = (removed, threading.Thread(target=relay, daemon=True))
        self._listeners[listener][1].start()

    def remove_log_listener(self, listener: Callable[[str], None]) -> None:
        """Stop calling `listener`, after it has received the lines that were logged so far."""
        if listener in self._listeners:
            removed, thread = self._listeners.pop(listener)
            removed.set()
            if thread is not threading.current_thread():
                thread.join()


def _server_lines(file: BinaryIO) -> Iterable[str]:
    """Yield the server's log lines from the event file, up to the last complete line."""
    while (line := file.readline()).endswith(b"\n"):
        if isinstance(event := LaneEntry.model_validate_json(unverified(line)).event, Log) and event.source == "server":
            yield event.text
    file.seek(-len(line), 1)


@dataclass(frozen=True)
class Context:
    """The `ctx` that a custom hook gets, which describes the pack, the lane and the running server."""

    node_dir: Path
    output_base: Path
    work_dir: Path
    paths: Paths
    registered_nodes: tuple[str, ...]
    cuda_packages: tuple[str, ...]
    config: Config
    platform_name: str
    comfyui_version: str | None
    comfyui_commit: str | None
    server_url: str | None
    workflow_filter: str | None
    env_vars: dict[str, str]
    novram: bool
    vram_debug: bool
    server: ServerHandle
    api: ComfyUIClient

    def log(self, message: object) -> None:
        """Write a message to the run's log."""
        print(message, flush=True)

    def with_updates(self, **fields: Any) -> Context:
        """Return a copy of this context with some fields replaced."""
        return replace(self, **fields)


def context_for(asked: HookJob) -> Context:
    """Build the `ctx` for a hook from what the runner passed to its process."""
    job, places, test = asked.job, asked.job.places, asked.job.config
    root = Path(places.packs, job.pack.name)
    server = ServerHandle(job.server_url, asked.server_pid, Path(places.events))
    lists = WorkflowLists(
        workflows=[root / workflow.file for workflow in job.workflows],
        cpu=[root / workflow.file for workflow in job.workflows if not workflow.excluded],
        cuda=[root / file for file in job.cuda_workflows],
        timeout=job.limits.workflow_seconds,
    )
    config = Config(
        name=job.pack.name,
        comfyui_version=test.comfyui_versions[0],
        python_version=".".join(platform.python_version_tuple()[:2]),
        torch_version=test.torch_version,
        res=test.res,
        custom=test.custom,
        extra_pip_indices=list(test.extra_pip_indices),
        levels=[TestLevel(name) for name in job.levels],
        workflow=lists,
    )
    return Context(
        node_dir=root,
        output_base=Path(places.output),
        work_dir=Path(places.work),
        paths=Paths(Path(places.work), Path(places.comfyui), places.custom_nodes, Path(places.python)),
        registered_nodes=asked.registered_nodes,
        cuda_packages=asked.stubbed,
        config=config,
        platform_name=job.platform,
        comfyui_version=asked.comfyui_version,
        comfyui_commit=job.comfyui_commit,
        server_url=job.attached.url if job.attached else None,
        workflow_filter=job.workflow_filter,
        env_vars=dict(job.env),
        novram=job.novram,
        vram_debug=job.vram_debug,
        server=server,
        api=server.get_api(),
    )
