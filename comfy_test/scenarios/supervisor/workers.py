"""The supervisor's end of a worker, and the place where one runs."""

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
APART: dict[str, Any] = (
    {"start_new_session": True} if os.name == "posix" else {"creationflags": 0x200 | 0x8000000}
)  # CREATE_NEW_PROCESS_GROUP and CREATE_NO_WINDOW.
"""For a process that this terminal's Ctrl-C must not reach."""
_LOAD_SECONDS = 300
_MARGIN_SECONDS = 300
_POLL_SECONDS = 0.1

Hearer = Callable[[Reply | None], None]
"""Gets steps and notes, and None while nothing comes. It may raise, which ends the worker."""


def require_extra(*more: str) -> None:
    if not all(map(find_spec, ("pytest", "hypothesis_jsonschema", *more))):
        raise ConfigError(
            "Scenarios need the extra of that name. In comfy-test's clone: uv tool install '.[scenarios]', "
            "or pip install '.[scenarios]'"
        )


class WorkerGoneError(BrokenError):
    """It crashed or hung."""


class WorkerLocation:
    """This machine."""

    in_lane = False
    secret_values: tuple[str, ...] = ()

    def command(self) -> Sequence[str]:
        require_extra()
        return [sys.executable, "-P", "-m", WORKER]

    def carry(self, folder: Path) -> str:
        """Where the worker finds that version of the pack."""
        return str(folder)

    def spot_for(self, folder: Path) -> str:
        """Where the worker writes what `fetch` then brings to the folder."""
        return str(folder)

    def fetch(self, folder: Path) -> None:
        """It is there."""

    def masked(self, reply: Reply) -> Reply:
        """Only a lane is given secrets."""
        return reply

    def with_secrets(self, item: JsonValue) -> JsonValue:
        """A stored item as the test produced it."""
        return item


class Worker:
    def __init__(self, place: WorkerLocation, log: IO[bytes] | int) -> None:
        pipe = subprocess.PIPE
        self._place, self._replies = place, queue.Queue[bytes]()
        variables = os.environ | {"PYTHONOPTIMIZE": ""}  # It would drop the assertions of the pack's helpers.
        self._process = subprocess.Popen(place.command(), stdin=pipe, stdout=pipe, stderr=log, env=variables, **APART)
        self._seconds = 0.0
        self.alive = True
        threading.Thread(target=self._listen, daemon=True).start()

    def load(self, pack: Pack, folder: Path, source: Path, collect: bool = True) -> Catalogue:
        """`folder` is `source`, or a copy of it. Raises ConfigError if the pack doesn't load."""
        worker_config = WorkerConfig(folder=self._place.carry(folder), source=str(source), pack=pack, collect=collect)
        self._seconds = pack.attempt_minutes * 60 + _MARGIN_SECONDS
        try:
            tests = self._ask(worker_config, _LOAD_SECONDS, lambda _: None)
        except WorkerGoneError as error:
            raise ConfigError(f"The pack doesn't load. {error}") from None
        return Catalogue(folder=str(source), pack=pack, tests=tuple(map(Scenario.model_validate, tests)))

    def call(self, verb: Verb, run_state: RunState, hear: Hearer, **arguments: Any) -> Any:
        return self._ask(Call(verb=verb, run_state=run_state, arguments=arguments), self._seconds, hear)

    def close(self) -> None:
        self.alive = False
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _ask(self, question: Data, seconds: float, hear: Hearer) -> Any:
        try:
            reply = self._reply_to(question, seconds, hear)
        except BaseException:
            self.close()
            raise
        if reply.kind == "done-and-dying":
            self.close()
        if reply.kind in ("misuse", "broken"):
            raise (ConfigError if reply.kind == "misuse" else BrokenError)(reply.value)
        return reply.value

    def _reply_to(self, question: Data, seconds: float, hear: Hearer) -> Reply:
        assert self._process.stdin is not None
        with suppress(OSError):  # Its end shows below.
            self._process.stdin.write(question.model_dump_json().encode() + b"\n")
            self._process.stdin.flush()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                line = self._replies.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                hear(None)
                continue
            if not line.endswith(b"\n"):
                self.close()
                raise WorkerGoneError(f"The pack's process ended, with exit code {self._process.returncode}.")
            if (reply := self._place.masked(Reply.model_validate_json(line))).kind not in ("step", "note"):
                return reply
            hear(reply)
        raise WorkerGoneError(f"The pack's process gave no answer in {seconds:.0f} s.")

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b"")
