"""Collects the errors in an attempt's page. All are evidence, and those of the extension's scripts raise a flag."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from playwright.sync_api import ConsoleMessage, Error, Page, Request, Response

from comfy_test import sidecar

_MARK = "comfy-test console: "
_FRAME = re.compile(r"(https?://\S+?):(\d+):\d+\)?$", re.MULTILINE)
_EXTENSION = re.compile(r"/extensions/(?!core/)([^/]+)/(.+)")
_INTERRUPTED = re.compile(r"Failed to fetch|AbortError|NotAllowedError|NetworkError")
_MOST_LINES = 1000


class PageErrors:
    """Collects one page's uncaught errors, logged errors and failed requests."""

    def __init__(self, names: Collection[str] | None, on_throw: Callable[[str], None]) -> None:
        """Start with no errors. `names` are those under which the extension's scripts may be served.

        If `names` is None, the extension is the only one on the site.
        """
        self.lines: list[str] = []
        self._names, self._on_throw = names, on_throw
        self._places: set[str] = set()

    def listen(self, page: Page) -> None:
        """Start collecting a page's errors."""
        page.add_init_script(f"window.__comfyTestTell = (text) => console.debug({json.dumps(_MARK)} + text)")
        page.add_init_script(path=sidecar.PAGE_FILES / "console.js")
        page.on("pageerror", self._uncaught)
        page.on("console", self._logged)
        page.on("requestfailed", self._unanswered)
        page.on("response", self._answered)

    def catch_up(self, page: Page) -> None:
        """Receive the page's pending events. Playwright delivers events only during a call to it."""
        with suppress(Error):
            page.wait_for_timeout(50)

    def _uncaught(self, error: Error) -> None:
        stack = error.stack or ""
        text = stack if error.message in stack else f"{error.message}\n{stack}"
        self._keep(f"Uncaught {text}")
        self._blame(text)

    def _logged(self, message: ConsoleMessage) -> None:
        if message.type == "debug" and message.text.startswith(_MARK):
            entry = json.loads(message.text.removeprefix(_MARK))
            if entry["kind"] != "deprecation":
                self._keep(f"Logged: {entry['text']}")
                # The frontend catches what a hook throws, and logs it. A script that logs its own error has handled it.
                if not self._own_file(entry["origin"]):
                    self._blame(entry["text"])

    def _unanswered(self, request: Request) -> None:
        self._keep(f"{request.method} {request.url[:300]} failed: {request.failure}")

    def _answered(self, response: Response) -> None:
        if response.status >= 500:
            self._keep(f"{response.request.method} {response.url[:300]} was answered with {response.status}")

    def _keep(self, line: str) -> None:
        if len(self.lines) < _MOST_LINES:
            self.lines.append(line)

    def _blame(self, stack: str) -> None:
        """Report an error if the top frame of its stack is in one of the extension's scripts.

        Only the top frame counts, because a script's wrapper is in the stack of many errors that it did not cause.
        """
        error, top = stack.strip().partition("\n")[0], _FRAME.search(stack)
        if top and (file := self._own_file(top[1])) and not _INTERRUPTED.search(error):
            if (place := f"{file}:{top[2]}") not in self._places:
                self._on_throw(f"{place} throws: {error}")
            self._places.add(place)

    def _own_file(self, url: str) -> str | None:
        served = _EXTENSION.search(unquote(urlsplit(url).path))
        return served[2] if served and (self._names is None or served[1].casefold() in self._names) else None
