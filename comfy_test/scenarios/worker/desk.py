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
from comfy_test.scenarios.library.keeper import Keeper
from comfy_test.scenarios.library.opening import keeper_of, out_of_reach
from comfy_test.scenarios.library.tasks import run_built_in
from comfy_test.scenarios.model.ledger import BackupId, read_ledger
from comfy_test.scenarios.model.pack import PUT_BACK, RESET
from comfy_test.scenarios.model.run import Record, TaskResult
from comfy_test.scenarios.model.talk import Brief, Call, Reply, Scene, Turn
from comfy_test.scenarios.worker.browser import Browsers
from comfy_test.scenarios.worker.hooks import hook
from comfy_test.scenarios.worker.line import Line, answering, printable
from comfy_test.scenarios.worker.site import Site


class Desk:
    def __init__(self, brief: Brief, line: Line) -> None:
        self.brief, self.line, self.browsers = brief, line, Browsers(brief.pack)

    def serve(self, attempt: Callable[[Scene, Turn], Record] | None = None) -> NoReturn:
        while True:
            call = Call.model_validate_json(self.line.hear())
            with answering(self.line):
                if call.verb == "attempt" and attempt:
                    value = attempt(call.scene, Turn(**call.arguments))
                else:
                    value = getattr(self, f"_{call.verb}")(call.scene, **call.arguments)
                self.line.say(Reply(kind="done", value=value))

    def _check(self, scene: Scene) -> None:
        with self._site(scene) as site:
            try:
                site.request("GET", "")
            except requests.RequestException as error:
                how = "doesn't answer" if error.response is None else f"answers {error.response.status_code}"
                raise BrokenError(f"{scene.address} {how}. Start the site, or name another with --site.") from None
        self.browsers.launch(scene)

    def _answers(self, scene: Scene) -> bool:
        with self._site(scene) as site, suppress(requests.RequestException):
            return site.request("GET", "").ok
        return False

    def _fake_model(self, _: Scene) -> str:
        from comfy_test.scenarios.fake_model.server import FakeModelServer

        server = FakeModelServer("127.0.0.1", 0)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.url

    def _setup(self, scene: Scene) -> Scene:
        with self._site(scene) as site:
            hook(self.brief.pack.setup or "")(site)
        return scene.model_copy(update={"facts": site.facts, "fake_model": site.fake_model and site.fake_model.url})

    def _teardown(self, scene: Scene) -> None:
        with self._site(scene) as site:
            hook(self.brief.pack.teardown or "")(site)

    def _take(self, scene: Scene) -> bool:
        """Whether what the run's earlier attempts saved is still there."""
        if not self._has_library(scene) and not (self._known and scene.settings.get(RESET)):
            return not scene.in_lane
        with self._keeper(scene) as keeper:
            return keeper.take(scene.run, self._known if scene.settings.get(RESET) else None)

    def _give_back(self, scene: Scene) -> None:
        ledger = read_ledger(Path(scene.ledger_folder))
        if self._has_library(scene) and not ledger.at_rest and ledger.is_of(self.brief.pack.title, self.brief.source):
            with self._keeper(scene) as keeper:
                keeper.give_back(scene.run, bool(scene.settings.get(PUT_BACK, True)))

    def _guard(self, scene: Scene, key: str) -> BackupId | None:
        if not self._has_library(scene):
            return None
        with self._keeper(scene) as keeper:
            return keeper.back_up(f"before {key} of run {scene.run}")

    def _unguard(self, scene: Scene, backup: BackupId) -> None:
        with self._keeper(scene) as keeper:
            keeper.delete(backup)

    def _task(self, scene: Scene, name: str, named: list[str]) -> TaskResult:
        if not (own := self.brief.pack.every_task[name].run):
            with self._keeper(scene) as keeper:
                return run_built_in(name, keeper, self._known, named)
        with self._site(scene) as site:
            answer: Any = hook(own)(site)
        if answer is None or isinstance(answer, str):
            return TaskResult(ok=True, text=printable(answer or "Done."))
        text = printable(json.dumps(answer, indent=2, ensure_ascii=False, default=str))
        return TaskResult(ok=True, text=text, data=json.loads(text))

    @property
    def _known(self) -> Path | None:
        library = self.brief.pack.library
        if not (library and library.known):
            return None
        # The copy's, unless it lies outside the pack.
        places = [Path(folder, Path(library.known).expanduser()) for folder in (self.brief.folder, self.brief.source)]
        return next(filter(Path.exists, places), places[0])

    def _has_library(self, scene: Scene) -> bool:
        return bool(self.brief.pack.library) and not out_of_reach(self.brief, scene)

    def _site(self, scene: Scene) -> AbstractContextManager[Site]:
        return closing(Site(scene, self.browsers))

    @contextmanager
    def _keeper(self, scene: Scene) -> Iterator[Keeper]:
        def tell(text: str) -> None:
            self.line.say(Reply(kind="note", value=text))

        with self._site(scene) as site, keeper_of(self.brief, scene, site, tell) as keeper:
            yield keeper
