"""A server that has no probe. Its API and its log replace the probe's observations as far as they can."""

from __future__ import annotations

import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import requests

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.comfyui.recent_log import boot_lines
from comfy_test.errors import ServerError
from comfy_test.runner.observations import NodeEnded, NodeStarted, Observation, Observations
from comfy_test.runner.process.child import Child
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.attached.loaded import pack_loaded, undescribed
from comfy_test.runner.server.attached.log import RemoteLog
from comfy_test.runner.server.process import Server
from comfy_test.runner.session import Session

_IDLE_SECONDS = 30


class _InferredObservations(Observations):
    def __init__(self) -> None:
        self.seen: list[Observation] = []

    def since(self, mark: int = 0) -> list[Observation]:
        return self.seen[mark:]

    def mark(self) -> int:
        return len(self.seen)


class AttachedServer(Server):
    """A ComfyUI that the runner did not start, and that it can reach only over HTTP."""

    child: RemoteLog
    observations: _InferredObservations

    def __init__(self, session: Session, app: Child | None = None) -> None:
        self._session, self._job = session, session.job
        self.api = ComfyUIClient(session.job.server_url)
        self.child = RemoteLog(self.api.base_url, session.events, app)
        self.observations, self.checked = _InferredObservations(), 0
        self.has_run = app is None  # The user's earlier prompts may be in the server's cache.
        self.prompt_id: str | None = None
        """The id of the last prompt that the run has queued."""

    @property
    def exit_code(self) -> int | None:
        """1 if the server's port refuses connections, and otherwise None. The real code is not known."""
        url = urlsplit(self.api.base_url)
        try:
            socket.create_connection((url.hostname, url.port or 80), timeout=5).close()
        except OSError as error:
            return 1 if isinstance(error, ConnectionRefusedError) else None
        return None

    @property
    def ran_out_of_memory(self) -> bool:
        """Always False, because the runner can't see why this server ended."""
        return False

    def wait_for_boot(self) -> bool:
        """Start to follow the log, work out how the pack loaded, and return True."""
        assert self._job.attached is not None
        lines = boot_lines(self.api, self._job.attached.log_file)
        self.child.follow(self._job.pack.folder)
        definitions = {}
        with suppress(ServerError):  # The registration level asks again, and reports the failure.
            definitions = self.api.get_object_info()
        self.child.catch_up()
        lines += self.child.lines
        self.observations.seen.append(pack_loaded(self._session, definitions, self.api.get_scripts(), lines))
        return True

    def examine(self, ask: str, nodes: Sequence[str], stubs: Sequence[str] = ()) -> tuple[list[Observation], bool]:
        """Return the log's errors about nodes that /object_info leaves out. No node can be constructed."""
        return list(undescribed(self._session, self.child.lines)), True

    def note_running(self, node_id: str | None, node: str = "") -> None:
        """Record that a node has started and the previous one has ended. None means the prompt's end.

        The WebSocket reports only the start of each node.
        """
        seen, now = self.observations.seen, time.monotonic()
        if seen and isinstance(seen[-1], NodeStarted):
            seen.append(NodeEnded(kind="node_ended", node_id=seen[-1].node_id, clock=now))
        if node_id is None:
            self.child.catch_up()
        else:
            seen.append(NodeStarted(kind="node_started", node_id=node_id, node=node, clock=now))

    def clear_cache(self, mark: int) -> bool:
        """Ask the server twice to clear its cache, and return True.

        A worker that is still finishing a prompt misses /free, and nothing shows when it has finished.
        """
        for _ in range(2):
            self.api.free_memory()
            self.api.get_queue()
        return True

    def withdraw(self) -> bool:
        """Cancel the run's own prompt and no other. Return whether it has left the queue."""

        def gone() -> bool:
            queue = self.api.get_queue()
            if any(item[1] == self.prompt_id for item in queue.get("queue_running", ())):
                self.api.session.post(f"{self.api.base_url}/interrupt", json={"prompt_id": self.prompt_id}, timeout=5)
                return False
            return True

        with suppress(requests.RequestException, ServerError):
            self.api.session.post(f"{self.api.base_url}/queue", json={"delete": [self.prompt_id]}, timeout=5)
            return wait_until(gone, _IDLE_SECONDS, 0.2)
        return False

    def routes(self) -> tuple[str, ...]:
        """Return no paths, because only the probe can list the routes."""
        return ()

    def seed(self, seed: int) -> None:
        """Do nothing, because only the probe can seed the random generators."""

    def free_vram(self) -> tuple[int, int]:
        """Return zeros, because only the probe can measure what torch holds."""
        return 0, 0

    def stacks(self) -> str:
        """Return an empty string, because only the probe can dump the stacks."""
        return ""
