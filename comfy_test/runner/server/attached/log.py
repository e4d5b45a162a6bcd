"""Stands where the server's process would: its lines come over HTTP, and it is not the runner's to end."""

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


class Log(Child):
    def __init__(self, url: str, events: Events, app: Child | None = None) -> None:
        """`app` has started the server, and takes it along when it is ended."""
        self._api, self._events, self._app = ComfyUIClient(url), events, app
        self._kept, self._lock = deque(maxlen=_KEPT_LINES), threading.Lock()
        self._over, self._asking = threading.Event(), threading.Lock()
        self._last, self._unfinished = ("", ""), ""

    def follow(self, pack_folder: str) -> None:
        """Logs what the server writes from now on. Of a user's own server's past, only the pack's import counts."""

        def keep_up() -> None:
            while not self._over.wait(_POLL_SECONDS):
                self.catch_up()

        self.catch_up(log=self._app is not None)
        for line in () if self._app else import_lines(self.lines, pack_folder):
            self._events.log(line, "server", "stderr")
        threading.Thread(target=keep_up, daemon=True).start()

    def catch_up(self, log: bool = True) -> None:
        with self._asking:
            writes = recent_writes(self._api)
            # A progress bar's write is replaced by its next one, and a coarse clock gives several the same time.
            told = next((n for n in range(len(writes), 0, -1) if writes[n - 1] == self._last), None)
            new = [write for write in writes if write[0] > self._last[0]] if told is None else writes[told:]
            self._last = new[-1] if new else self._last
            whole, newline, self._unfinished = "".join([self._unfinished, *(text for _, text in new)]).rpartition("\n")
            for line in lines_in(whole + newline):
                with self._lock:
                    self._kept.append(line)
                if log:
                    self._events.log(line, "server", "stderr")

    def family(self) -> list[psutil.Process]:
        """ComfyUI's processes, without the app's windows."""
        found: set[psutil.Process] = set()
        for process in self._app.family() if self._app else ():
            try:
                if any(word.endswith("main.py") for word in process.cmdline()):
                    found.update([process, *process.children(recursive=True)])
            except psutil.Error:
                continue
        return list(found)

    def end(self) -> None:
        self._over.set()
        if self._app:
            self._app.end()
