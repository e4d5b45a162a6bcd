"""Comfy Desktop, which starts ComfyUI by itself and shows it in its own window."""

from __future__ import annotations

import time
from pathlib import Path

from comfy_test.comfyui.recent_log import boot_lines
from comfy_test.errors import BrokenError
from comfy_test.runner.attached.server import AttachedServer
from comfy_test.runner.session import Session
from comfy_test.runner.waiting import wait_until

_GONE_SECONDS = 60
"""Before the server, the app runs main.py several times to ask for its flags."""


class DesktopServer(AttachedServer):
    def __init__(self, session: Session) -> None:
        assert session.job.attached is not None
        self._app = session.target.start(session.job.attached.app, Path(session.job.places.work), "tool")
        self._last_seen: float | None = None
        super().__init__(session, self._app)

    def wait_for_boot(self) -> bool:
        assert self._job.attached is not None
        wait_until(lambda: self.exit_code is None or self._has_given_up(), self._job.limits.boot_seconds, 0.2)
        if self.exit_code is None:
            return super().wait_for_boot()
        lines = boot_lines(self.api, self._job.attached.log_file) or self._app.lines
        for line in lines:
            self._session.events.log(line, "server")
        self.child.end()
        raise BrokenError(
            f"Comfy Desktop did not bring ComfyUI up. Its last line was: {''.join(lines[-1:]) or 'none'}. "
            "The same run without --desktop tells whether the pack is the cause."
        )

    def _has_given_up(self) -> bool:
        now = time.monotonic()
        if self.child.family():
            self._last_seen = now
        return self._app.process.poll() is not None or now - (self._last_seen or now) > _GONE_SECONDS
