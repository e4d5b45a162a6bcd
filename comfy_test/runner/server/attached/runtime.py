"""The runtimes for a server that the runner does not start itself: the user's own ComfyUI, and Comfy Desktop."""

from __future__ import annotations

import time
from pathlib import Path

from comfy_test.comfyui.recent_log import boot_lines
from comfy_test.errors import BrokenError
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.attached.server import AttachedServer
from comfy_test.runner.server.process import Server
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.session import Session, Skipped

_GONE_SECONDS = 60
"""How long Comfy Desktop may have no ComfyUI process before its start counts as failed.

Before it starts the server, the app runs main.py several times to ask for its flags.
"""


class AttachedRuntime(Runtime):
    """The runtime for a user's own server. It is never restarted, so a dead or stuck one stays unusable."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._unusable: str | None = None
        session.provided.add("env")

    def _start(self) -> Server:
        self._session.events.step(f"Attaching to {self._session.job.server_url}")
        return AttachedServer(self._session)

    def server(self) -> Server:
        """Return the attached server, or raise Skipped if it has become unusable."""
        if self._server is None:
            raise Skipped(self._unusable)
        return self._server

    def stop(self, keep_page: bool = False) -> None:
        """Cancel the run's own prompt and leave the server running. Give the server up if it is dead or busy."""
        if self._page:
            self._page.needs_reopening = True
        if isinstance(server := self._server, AttachedServer):
            if server.exit_code is not None:
                self._unusable = "the server has ended"
            elif server.prompt_id and not server.withdraw():
                self._unusable = "the server is still busy with an earlier workflow"
            if self._unusable:
                server.child.end()
                self._server = None


class DesktopRuntime(Runtime):
    """The runtime for Comfy Desktop, which starts ComfyUI by itself and shows it in its own window."""

    def _start(self) -> Server:
        self._session.events.step("Restarting Comfy Desktop" if self._boots else "Starting Comfy Desktop", kind="boot")
        self._boots += 1
        return DesktopServer(self._session)


def runtime_for(session: Session) -> Runtime:
    """Return the runtime that suits the job: for the runner's own server, Comfy Desktop, or the user's server."""
    attached = session.job.attached
    return (
        Runtime(session) if attached is None else DesktopRuntime(session) if attached.app else AttachedRuntime(session)
    )


class DesktopServer(AttachedServer):
    """The ComfyUI that the Desktop app starts. Creating this object starts the app."""

    def __init__(self, session: Session) -> None:
        assert session.job.attached is not None
        self._app = session.target.start(session.job.attached.app, Path(session.job.places.work), "tool")
        self._last_seen: float | None = None
        super().__init__(session, self._app)

    def wait_for_boot(self) -> bool:
        """Wait until the app's server listens, and return True. Raise BrokenError if it never does."""
        assert self._job.attached is not None
        wait_until(lambda: self.exit_code is None or self._has_given_up(), self._job.limits.boot_seconds, 0.2)
        if self.exit_code is None:
            return super().wait_for_boot()
        lines = boot_lines(self.api, self._job.attached.log_file) or self._app.lines
        for line in lines:
            self._session.events.log(line, "server")
        self.child.end()
        raise BrokenError(
            f"Comfy Desktop did not start ComfyUI. The last log line was: {''.join(lines[-1:]) or 'none'}. "
            "Run again without --desktop to see whether the pack is the cause."
        )

    def _has_given_up(self) -> bool:
        now = time.monotonic()
        if self.child.process_tree():
            self._last_seen = now
        return self._app.process.poll() is not None or now - (self._last_seen or now) > _GONE_SECONDS
