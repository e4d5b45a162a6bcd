"""The server and its page, where the server is not the runner's to start."""

from __future__ import annotations

from comfy_test.runner.attached.desktop import DesktopServer
from comfy_test.runner.attached.server import AttachedServer
from comfy_test.runner.live import Live
from comfy_test.runner.server import Server
from comfy_test.runner.session import Session, Skipped


class AttachedLive(Live):
    """The server is never ended, so one that is gone or stuck stays so."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._unusable: str | None = None
        session.provided.add("env")

    def boot(self) -> Server:
        self._session.events.step(f"Attaching to {self._session.job.server_url}")
        self._server = AttachedServer(self._session)
        return self._server

    def server(self) -> Server:
        if self._server is None:
            raise Skipped(self._unusable)
        return self._server

    def stop(self) -> None:
        if self._page:
            self._page.spoiled = True
        if isinstance(server := self._server, AttachedServer):
            if server.exit_code is not None:
                self._unusable = "the server has ended"
            elif server.prompt_id and not server.withdraw():
                self._unusable = "the server is still busy with an earlier workflow"
            if self._unusable:
                server.child.end()
                self._server = None


class DesktopLive(Live):
    def boot(self) -> Server:
        self._session.events.step("Restarting Comfy Desktop" if self._boots else "Starting Comfy Desktop", kind="boot")
        self._boots += 1
        self._server = DesktopServer(self._session)
        return self._server


def live_for(session: Session) -> Live:
    attached = session.job.attached
    return Live(session) if attached is None else DesktopLive(session) if attached.app else AttachedLive(session)
