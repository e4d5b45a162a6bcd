"""Follows the log of a server that the runner did not start, through its HTTP API."""

from __future__ import annotations

import threading
from collections import deque

import psutil

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.comfyui.recent_log import import_lines, lines_in, recent_writes
from comfy_test.runner.process.child import Child
from comfy_test.runner.process.events import Events

_KEPT_LINES = 5000
_POLL_SECONDS = 0.25


class RemoteLog(Child):
    """A replacement for the server's `Child`, which polls the log over HTTP and never kills the user's own server."""

    def __init__(self, url: str, events: Events, app: Child | None = None) -> None:
        """Set up the log of the server at `url`. `app` is the Desktop app that started the server, if any."""
        self._api, self._events, self._app = ComfyUIClient(url), events, app
        self._kept, self._lock = deque(maxlen=_KEPT_LINES), threading.Lock()
        self._over, self._asking = threading.Event(), threading.Lock()
        self._last, self._unfinished = ("", ""), ""

    def follow(self, pack_folder: str) -> None:
        """Emit the server's log lines from now on.

        Of the earlier lines of a user's own server, only those about the pack's import are emitted.
        """

        def keep_up() -> None:
            while not self._over.wait(_POLL_SECONDS):
                self.catch_up()

        self.catch_up(log=self._app is not None)
        for line in () if self._app else import_lines(self.lines, pack_folder):
            self._events.log(line, "server", "stderr")
        threading.Thread(target=keep_up, daemon=True).start()

    def catch_up(self, log: bool = True) -> None:
        """Fetch and keep the lines that are new since the last call. With `log`, also emit them as events."""
        with self._asking:
            writes = recent_writes(self._api)
            # A progress bar's write is replaced by its next one, and a coarse clock gives several the same time.
            known = next((n for n in range(len(writes), 0, -1) if writes[n - 1] == self._last), None)
            new = [write for write in writes if write[0] > self._last[0]] if known is None else writes[known:]
            self._last = new[-1] if new else self._last
            whole, newline, self._unfinished = "".join([self._unfinished, *(text for _, text in new)]).rpartition("\n")
            for line in lines_in(whole + newline):
                with self._lock:
                    self._kept.append(line)
                if log:
                    self._events.log(line, "server", "stderr")

    def process_tree(self) -> list[psutil.Process]:
        """Return ComfyUI's processes under the Desktop app, without the app's windows."""
        found: set[psutil.Process] = set()
        for process in self._app.process_tree() if self._app else ():
            try:
                if any(word.endswith("main.py") for word in process.cmdline()):
                    found.update([process, *process.children(recursive=True)])
            except psutil.Error:
                continue
        return list(found)

    def end(self) -> None:
        """Stop following the log. If the Desktop app started the server, kill the app and so the server too."""
        self._over.set()
        if self._app:
            self._app.end()
