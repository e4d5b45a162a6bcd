"""The runner's client for the sidecar's HTTP API."""

from __future__ import annotations

import http.client
import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from typing import TypeVar

import requests

from comfy_test.errors import BrokenError
from comfy_test.model import browser as api
from comfy_test.model.base import Data
from comfy_test.model.job import SidecarJob
from comfy_test.runner.process.waiting import wait_until

_START_SECONDS = 120
_PING_SECONDS, _SILENCE_SECONDS = 5, 30
_D = TypeVar("_D", bound=Data)


class PageFaultError(Exception):
    """Raised when the page hung, crashed or threw, while the browser itself still works."""


class SidecarClient:
    """Sends requests to the sidecar one at a time, and detects a sidecar that has stopped answering."""

    def __init__(self, job: SidecarJob, held: ExitStack) -> None:
        self._job = job
        self._http = held.enter_context(requests.Session())
        self._http.trust_env = False
        self._http.headers[api.TOKEN_HEADER] = job.token
        self._lifeline = held.enter_context(closing(http.client.HTTPConnection("127.0.0.1", job.port)))
        self._reached = self._is_silent = False
        self._first_asked: float | None = None
        self._reaching, self._asking = threading.Lock(), threading.Lock()

    def ask(self, route: str, asked: Data | None, answer: type[_D]) -> _D:
        """Send a request to the sidecar, and parse the response as the model `answer`."""
        return answer.model_validate_json(self.fetch(route, asked))

    def fetch(self, route: str, asked: Data | None = None) -> bytes:
        """Send a request to the sidecar, and return the response's body.

        Raise PageFaultError if the page failed, and BrokenError if the browser or the sidecar did.
        """
        self._first_asked = self._first_asked or time.monotonic()
        if not wait_until(self.reach, self._first_asked + _START_SECONDS - time.monotonic(), 0.05):
            raise BrokenError(f"The browser's container did not answer in {_START_SECONDS} s.")
        body = (asked or api.Nothing()).model_dump_json().encode()
        try:
            response = self._while_alive(route, body)
        except requests.RequestException as error:
            raise BrokenError(f"The browser's container stopped answering ({type(error).__name__}).") from error
        text = "" if response.ok else response.content.decode(errors="replace").strip()
        if response.status_code == api.PAGE_FAULT_STATUS:
            raise PageFaultError(text)
        if not response.ok:
            raise BrokenError(f"The browser failed: {text.rpartition(chr(10))[2]}", text)
        return response.content

    def _while_alive(self, route: str, body: bytes) -> requests.Response:
        """Post a request, and ping the sidecar while waiting, as a healthy request may take minutes."""
        answer: Future[requests.Response] = Future()

        def post() -> None:
            # A request may take a few of the page's own deadlines, and the first waits for Chromium.
            seconds = 3 * self._job.patience_seconds + _START_SECONDS
            try:
                with self._asking:  # The sidecar does one thing at a time.
                    answer.set_result(
                        self._http.post(f"http://127.0.0.1:{self._job.port}{route}", body, timeout=seconds)
                    )
            except Exception as error:  # noqa: BLE001 - raised again, in the thread that asked.
                answer.set_exception(error)

        if not self._is_silent:
            threading.Thread(target=post, daemon=True).start()
        while not self._is_silent:
            if wait([answer], _PING_SECONDS).done:
                return answer.result()
            self._is_silent = not self._answers_ping() and not answer.done()
        raise BrokenError(f"The browser's container has not answered for {_SILENCE_SECONDS} s. It may be paused.")

    def _answers_ping(self) -> bool:
        """Return False if a ping times out. The sidecar refuses one at once, however busy its page is."""
        with closing(http.client.HTTPConnection("127.0.0.1", self._job.port, timeout=_SILENCE_SECONDS)) as ping:
            try:
                ping.request("POST", "/")
                ping.getresponse()
            except OSError as error:  # If the sidecar has ended, the request itself says so.
                return not isinstance(error, TimeoutError)
        return True

    def reach(self) -> bool:
        """Open the request that keeps the sidecar alive, and return whether it is open.

        The request is never answered. It closes when the runner ends, and the sidecar then ends too.
        """
        with self._reaching:
            if not self._reached:
                try:
                    self._lifeline.request("POST", "/lifeline", headers={api.TOKEN_HEADER: self._job.token})
                    self._reached = True
                except ConnectionRefusedError:
                    self._lifeline.close()
        return self._reached
