"""The `site` object, which every test, hook and task is given."""

from __future__ import annotations

import json
import random
import time
from pathlib import Path
from typing import Any, NoReturn, Protocol
from urllib.parse import quote, urlsplit

import requests
from playwright.sync_api import Locator, Page
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError

from comfy_test import sidecar
from comfy_test.errors import BrokenError
from comfy_test.scenarios.fake_model.remote import FakeModel
from comfy_test.scenarios.model.protocol import RunState
from comfy_test.scenarios.worker import browser
from comfy_test.scenarios.worker.canvas import Canvas, act, call_page
from comfy_test.scenarios.worker.connection import printable

_SCRIPTS = [
    sidecar.PAGE_FILES / name for name in (*sidecar.WORKFLOW_SCRIPTS, "empty_start.js", "canvas.js", "actions.js")
]
_NO_GREETING = Path(__file__).with_name("no_greeting.js")
_REQUEST_SECONDS = 120
_OPEN_SECONDS = 120
_POLL_MS = 100


class PageWatcher(Protocol):
    """The methods by which an attempt collects evidence from its page."""

    def listen(self, page: Page) -> None:
        """Start to collect a new page's errors."""

    def record(self, page: Page) -> None:
        """Start the page's video and trace."""


class Site:
    """The ComfyUI under test: its HTTP API, its page in the browser, and the run's settings."""

    def __init__(self, run_state: RunState, browsers: browser.Browsers, watcher: PageWatcher | None = None) -> None:
        self.url = run_state.address
        """The site's URL, which ends in a slash."""
        self.settings = dict(run_state.settings)
        self.browser = run_state.browser
        self.resumed = run_state.resumed
        self.facts = dict(run_state.facts)
        self.fake_model = FakeModel(run_state.fake_model) if run_state.fake_model else None
        self.opened_page: Page | None = None
        self._run_state, self._browsers, self._watcher = run_state, browsers, watcher
        self._is_recording = False
        self._session = requests.Session()
        self._session.trust_env = urlsplit(self.url).hostname not in ("127.0.0.1", "localhost", "::1")

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        """Send an HTTP request to a path of the site, with the `options` of `requests`. Raise on an error status."""
        response = self._session.request(
            method, self.url + path.lstrip("/"), **{"timeout": _REQUEST_SECONDS, **options}
        )
        response.raise_for_status()
        return response

    def get(self, path: str) -> Any:
        """Send a GET request to a path of the site, and return its JSON."""
        return self.request("GET", path).json()

    def post(self, path: str, document: Any = None) -> Any:
        """Post a JSON document to a path of the site. Return the JSON answer, or None if it is empty."""
        response = self.request("POST", path, json=document)
        return response.json() if response.content else None

    def fact(self, name: str, value: object) -> None:
        """Record a named fact about the site. A fact that setup records is stored with the run."""
        self.facts[printable(name)] = printable(value)

    def refuse(self, reason: str) -> NoReturn:
        """Stop with a reason why the pack can't run on this site, by raising BrokenError."""
        raise BrokenError(f"The pack refused: {reason}")

    def find_fake_model(self, url: str) -> bool:
        """Return whether a fake model answers at a URL, and if so make it `fake_model`.

        Call this in setup, for a fake model that was started by hand.
        """
        if is_fake := FakeModel(url).answers():
            self.fake_model = FakeModel(url)
        return is_fake

    @property
    def page(self) -> Page:
        """The Playwright page, which is created on first use."""
        page = self._unrecorded_page()
        if self._watcher and not self._is_recording:
            self._is_recording = True
            self._watcher.record(page)
        return page

    @property
    def canvas(self) -> Canvas:
        """The graph in the page. ComfyUI is opened first, if it is not open yet."""
        return Canvas(self.open() if self._unrecorded_page().url == "about:blank" else self.page)

    def open(self) -> Page:
        """Open ComfyUI in the page with an empty workflow, wait until it is ready, and return the page."""
        # Recording the frontend while it loads would take longer than most tests.
        page = self._unrecorded_page()
        try:
            page.goto(self.url, wait_until="commit", timeout=_OPEN_SECONDS * 1000)
            page.wait_for_function("() => Boolean(window.app?.canvas)", polling=_POLL_MS, timeout=_OPEN_SECONDS * 1000)
            call_page(page, "ready", [], "")
        finally:
            page = self.page
        return page

    def _unrecorded_page(self) -> Page:
        if self.opened_page is None:
            self.opened_page = page = self._browsers.new_page(self._run_state)
            for script in (*_SCRIPTS, _NO_GREETING):
                page.add_init_script(path=script)
            if self._run_state.secrets:
                page.add_init_script(f"__comfyTest.parts.hideSecrets({json.dumps(self._run_state.secrets)})")
            if self._watcher:
                self._watcher.listen(page)
        return self.opened_page

    def load_workflow(self, file: str | Path) -> None:
        """Load a workflow file onto the canvas. It may be saved from the canvas, or be in API format."""
        graph = json.loads(Path(file).read_bytes())
        shape = "litegraph" if isinstance(graph.get("nodes"), list) else "api"
        loaded = call_page(self.page, "load", graph, shape, Path(file).stem, {})
        fault = loaded.get("error") or loaded.get("unproven") or loaded.get("unbuilt") or loaded.get("missing")
        assert not fault, f"{Path(file).name} did not load: {fault}"

    def queue(self, seconds: float = 600) -> dict[str, Any]:
        """Run the canvas's workflow until the page shows its results, and return its outputs by node id."""
        act(self.page, "watchPrompts")
        answer = call_page(self.page, "queue", None, random.getrandbits(32))
        body = answer.get("body", {})
        # ComfyUI takes a workflow of which one output is valid, and leaves the others out.
        prompt = not body.get("node_errors") and body.get("prompt_id")
        assert prompt, f"ComfyUI did not take the workflow whole: {body or answer.get('error')}"
        deadline = time.monotonic() + seconds
        while not (ended := self.get(f"history/{quote(prompt)}").get(prompt)):
            if time.monotonic() > deadline:
                raise PlaywrightTimeoutError(f"The workflow did not end in {seconds:g} s.")
            self.page.wait_for_timeout(_POLL_MS)
        act(self.page, "waitForResults", prompt)
        kind, details = ended["status"]["messages"][-1]
        assert ended["status"]["status_str"] == "success", f"{kind}: {details.get('exception_message', '')}"
        return dict(ended["outputs"])

    def attach_image(self, target: Locator, file: str | Path) -> None:
        """Upload a file through `target`, which is a file input or an element that opens the file chooser."""
        if target.evaluate("element => element.matches('input[type=file]')"):
            target.set_input_files(Path(file).resolve())
        else:
            with self.page.expect_file_chooser() as chooser:
                target.click()
            chooser.value.set_files(Path(file).resolve())

    def close(self) -> None:
        """Close the HTTP session and the page."""
        self._session.close()
        if page := self.opened_page:
            self.opened_page = None
            browser.close(page)
