"""Answers the supervisor's calls, one at a time."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import requests

from comfy_test.errors import BrokenError
from comfy_test.scenarios.library.lifecycle import LibraryGuard
from comfy_test.scenarios.library.tasks import library_guard_for, out_of_reach, run_built_in
from comfy_test.scenarios.model.ledger import BackupId, read_ledger
from comfy_test.scenarios.model.pack import PUT_BACK, RESET
from comfy_test.scenarios.model.protocol import AttemptRequest, Call, Reply, RunState, WorkerConfig
from comfy_test.scenarios.model.run import Record, TaskResult
from comfy_test.scenarios.worker.browser import Browsers
from comfy_test.scenarios.worker.connection import Connection, answering, printable
from comfy_test.scenarios.worker.hooks import hook
from comfy_test.scenarios.worker.site import Site


class CallHandler:
    """Handles the supervisor's calls. Each verb but `attempt` runs the private method of the same name."""

    def __init__(self, worker_config: WorkerConfig, connection: Connection) -> None:
        self.worker_config, self.connection, self.browsers = worker_config, connection, Browsers(worker_config.pack)

    def serve(self, attempt: Callable[[RunState, AttemptRequest], Record] | None = None) -> NoReturn:
        """Answer calls until the process ends. `attempt` is the function that runs an attempt."""
        while True:
            call = Call.model_validate_json(self.connection.receive())
            with answering(self.connection):
                if call.verb == "attempt" and attempt:
                    value = attempt(call.run_state, AttemptRequest(**call.arguments))
                else:
                    value = getattr(self, f"_{call.verb}")(call.run_state, **call.arguments)
                self.connection.send(Reply(kind="done", value=value))

    def _check(self, run_state: RunState) -> None:
        with self._site(run_state) as site:
            try:
                site.request("GET", "")
            except requests.RequestException as error:
                how = "doesn't answer" if error.response is None else f"answers {error.response.status_code}"
                raise BrokenError(f"{run_state.address} {how}. Start the site, or name another with --site.") from None
        self.browsers.launch(run_state)

    def _answers(self, run_state: RunState) -> bool:
        with self._site(run_state) as site, suppress(requests.RequestException):
            return site.request("GET", "").ok
        return False

    def _fake_model(self, _: RunState) -> str:
        from comfy_test.scenarios.fake_model.server import FakeModelServer

        server = FakeModelServer("127.0.0.1", 0)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.url

    def _setup(self, run_state: RunState) -> RunState:
        with self._site(run_state) as site:
            hook(self.worker_config.pack.setup or "")(site)
        return run_state.model_copy(update={"facts": site.facts, "fake_model": site.fake_model and site.fake_model.url})

    def _teardown(self, run_state: RunState) -> None:
        with self._site(run_state) as site:
            hook(self.worker_config.pack.teardown or "")(site)

    def _take(self, run_state: RunState) -> bool:
        """Make the run's library live. Return whether the data that its earlier attempts saved is still there."""
        if not self._has_library(run_state) and not (self._known and run_state.settings.get(RESET)):
            return not run_state.in_lane
        with self._library_guard(run_state) as guard:
            return guard.take(run_state.run, self._known if run_state.settings.get(RESET) else None)

    def _release(self, run_state: RunState) -> None:
        ledger = read_ledger(Path(run_state.ledger_folder))
        if (
            self._has_library(run_state)
            and not ledger.at_rest
            and ledger.is_of(self.worker_config.pack.title, self.worker_config.source)
        ):
            with self._library_guard(run_state) as guard:
                guard.release(run_state.run, bool(run_state.settings.get(PUT_BACK, True)))

    def _guard(self, run_state: RunState, key: str) -> BackupId | None:
        if not self._has_library(run_state):
            return None
        with self._library_guard(run_state) as guard:
            return guard.back_up(f"before {key} of run {run_state.run}")

    def _unguard(self, run_state: RunState, backup: BackupId) -> None:
        with self._library_guard(run_state) as guard:
            guard.delete(backup)

    def _task(self, run_state: RunState, name: str, named: list[str]) -> TaskResult:
        if not (own := self.worker_config.pack.every_task[name].run):
            with self._library_guard(run_state) as guard:
                return run_built_in(name, guard, self._known, named)
        with self._site(run_state) as site:
            answer: Any = hook(own)(site)
        if answer is None or isinstance(answer, str):
            return TaskResult(ok=True, text=printable(answer or "Done."))
        text = printable(json.dumps(answer, indent=2, ensure_ascii=False, default=str))
        return TaskResult(ok=True, text=text, data=json.loads(text))

    @property
    def _known(self) -> Path | None:
        library = self.worker_config.pack.library
        if not (library and library.known):
            return None
        # The known library is read from the run's copy of the pack, unless it is outside the pack.
        places = [
            Path(folder, Path(library.known).expanduser())
            for folder in (self.worker_config.folder, self.worker_config.source)
        ]
        return next(filter(Path.exists, places), places[0])

    def _has_library(self, run_state: RunState) -> bool:
        return bool(self.worker_config.pack.library) and not out_of_reach(self.worker_config, run_state)

    def _site(self, run_state: RunState) -> AbstractContextManager[Site]:
        return closing(Site(run_state, self.browsers))

    @contextmanager
    def _library_guard(self, run_state: RunState) -> Iterator[LibraryGuard]:
        def on_note(text: str) -> None:
            self.connection.send(Reply(kind="note", value=text))

        with self._site(run_state) as site, library_guard_for(self.worker_config, run_state, site, on_note) as guard:
            yield guard
