"""Starts a worker process and sends calls to it, on the supervisor's side."""

from __future__ import annotations

import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from pydantic import JsonValue

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.model.base import Data
from comfy_test.scenarios.model.pack import Catalogue, Pack, Scenario
from comfy_test.scenarios.model.protocol import Call, Reply, RunState, Verb, WorkerConfig

WORKER = "comfy_test.scenarios.worker"
DETACHED: dict[str, Any] = (
    {"start_new_session": True} if os.name == "posix" else {"creationflags": 0x200 | 0x8000000}
)  # CREATE_NEW_PROCESS_GROUP and CREATE_NO_WINDOW.
"""The Popen options for a process that this terminal's Ctrl-C must not reach."""
_LOAD_SECONDS = 300
_MARGIN_SECONDS = 300
_POLL_SECONDS = 0.1

ReplyListener = Callable[[Reply | None], None]
"""Is called with each step and note, and with None while no reply arrives. If it raises, the worker is ended."""


def require_extra(*more: str) -> None:
    """Raise ConfigError unless the `scenarios` extra and the modules in `more` are installed."""
    if not all(map(find_spec, ("pytest", "hypothesis_jsonschema", *more))):
        raise ConfigError(
            "Scenarios need the extra of that name. In comfy-test's clone: uv tool install '.[scenarios]', "
            "or pip install '.[scenarios]'"
        )


class WorkerGoneError(BrokenError):
    """The worker crashed, or gave no answer in time."""


class WorkerLocation:
    """The location in which workers run. This base class is this machine."""

    in_lane = False
    secret_values: tuple[str, ...] = ()

    def command(self) -> Sequence[str]:
        """Return the command that starts a worker."""
        require_extra()
        return [sys.executable, "-P", "-m", WORKER]

    def copy_pack(self, folder: Path) -> str:
        """Make a copy of the pack available to the worker, and return the path at which the worker finds it."""
        return str(folder)

    def output_path_for(self, folder: Path) -> str:
        """Return the path at which the worker writes the files that `fetch` later brings to `folder`."""
        return str(folder)

    def fetch(self, folder: Path) -> None:
        """Bring the worker's files to `folder`. On this machine they are already there."""

    def masked(self, reply: Reply) -> Reply:
        """Return a reply with its secrets masked. Only a lane is given secrets, so here it is unchanged."""
        return reply

    def with_secrets(self, item: JsonValue) -> JsonValue:
        """Return a stored item as the test produced it, with any masked secrets restored."""
        return item


class Worker:
    """A worker process, which runs the pack's code and answers one call at a time."""

    def __init__(self, place: WorkerLocation, log: IO[bytes] | int) -> None:
        pipe = subprocess.PIPE
        self._place, self._replies = place, queue.Queue[bytes]()
        variables = os.environ | {"PYTHONOPTIMIZE": ""}  # It would drop the assertions of the pack's helpers.
        self._process = subprocess.Popen(
            place.command(), stdin=pipe, stdout=pipe, stderr=log, env=variables, **DETACHED
        )
        self._seconds = 0.0
        self.alive = True
        threading.Thread(target=self._listen, daemon=True).start()

    def load(self, pack: Pack, folder: Path, source: Path, collect: bool = True) -> Catalogue:
        """Load the pack in `folder`, which is `source` or a copy of it. Raise ConfigError if the pack doesn't load."""
        worker_config = WorkerConfig(
            folder=self._place.copy_pack(folder), source=str(source), pack=pack, collect=collect
        )
        self._seconds = pack.attempt_minutes * 60 + _MARGIN_SECONDS
        try:
            tests = self._ask(worker_config, _LOAD_SECONDS, lambda _: None)
        except WorkerGoneError as error:
            raise ConfigError(f"The pack doesn't load. {error}") from None
        return Catalogue(folder=str(source), pack=pack, tests=tuple(map(Scenario.model_validate, tests)))

    def call(self, verb: Verb, run_state: RunState, on_reply: ReplyListener, **arguments: Any) -> Any:
        """Send a call to the worker, pass its steps and notes to `on_reply`, and return its result."""
        return self._ask(Call(verb=verb, run_state=run_state, arguments=arguments), self._seconds, on_reply)

    def close(self) -> None:
        """End the worker by closing its input, and kill it if it has not ended after ten seconds."""
        self.alive = False
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _ask(self, question: Data, seconds: float, on_reply: ReplyListener) -> Any:
        try:
            reply = self._reply_to(question, seconds, on_reply)
        except BaseException:
            self.close()
            raise
        if reply.kind == "done-and-dying":
            self.close()
        if reply.kind in ("misuse", "broken"):
            raise (ConfigError if reply.kind == "misuse" else BrokenError)(reply.value)
        return reply.value

    def _reply_to(self, question: Data, seconds: float, on_reply: ReplyListener) -> Reply:
        assert self._process.stdin is not None
        with suppress(OSError):  # If the worker has ended, the loop below reports that.
            self._process.stdin.write(question.model_dump_json().encode() + b"\n")
            self._process.stdin.flush()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                line = self._replies.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                on_reply(None)
                continue
            if not line.endswith(b"\n"):
                self.close()
                raise WorkerGoneError(f"The pack's process ended, with exit code {self._process.returncode}.")
            if (reply := self._place.masked(Reply.model_validate_json(line))).kind not in ("step", "note"):
                return reply
            on_reply(reply)
        raise WorkerGoneError(f"The pack's process gave no answer in {seconds:.0f} s.")

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b"")
