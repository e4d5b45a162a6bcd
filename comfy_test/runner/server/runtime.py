"""The running server and the page that shows it. Each is started when first needed, and again after a fault."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from comfy_test.errors import ServerError
from comfy_test.model.workflow import Json
from comfy_test.runner.observations import PackLoaded, ProbeFault
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.crashes import explain_end, explain_hang
from comfy_test.runner.server.forking import Forks, ProbeFiles
from comfy_test.runner.server.options import PageOptions, ServerOptions
from comfy_test.runner.server.page import Page, explain_fault, logged_in
from comfy_test.runner.server.preload import Preload
from comfy_test.runner.server.process import Server
from comfy_test.runner.server.script_errors import Scripts
from comfy_test.runner.server.sidecar_client import PageFaultError, SidecarClient
from comfy_test.runner.session import Session, Skipped
from comfy_test.runner.verdict.evidence import Evidence

_MOST_BOOTS = 3


class Runtime(ExitStack):
    """Owns the ComfyUI server and the browser's page, and holds what the registration level learned about them."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._server: Server | None = None
        self._page: Page | None = None
        self._preload: Preload | None = None
        self._stopped: list[Server] = []
        """The servers that were stopped since `check_health` last looked at their observations."""
        self._boots = 0
        self._restart_variables: dict[str, str] = {}
        """The variables that the pack set for itself when it restarted ComfyUI."""
        self.server_options, self.page_options = ServerOptions.for_job(session.job), PageOptions()
        self._sidecar = session.job.sidecar and SidecarClient(session.job.sidecar, self)
        self._forks = Forks(session)
        self.callback(self._forks.close)
        self.callback(self.stop)
        # Registration fills these in.
        self.pack: PackLoaded
        self.scripts: Scripts
        self.definitions: Json = {}
        """The definition of every node, from /object_info."""
        self.replacements: Json = {}
        """For each node id that is gone, the entry of /node_replacements that takes its place."""

    @property
    def sidecar(self) -> SidecarClient:
        """The client for the sidecar, which exists only if a level of the job needs a browser."""
        assert self._sidecar, "The host plans a browser for every level that runs workflows."
        return self._sidecar

    @property
    def nodes(self) -> list[str]:
        """The ids of the pack's own nodes that the server lists in /object_info."""
        return [node for node in self.pack.nodes if node in self.definitions] if self.definitions else []

    @property
    def is_up(self) -> bool:
        """Whether a server has been started and has not ended."""
        return self._server is not None and self._server.exit_code is None

    @property
    def restarts_by_forking(self) -> bool:
        """Whether the next restart of ComfyUI should be a fork, which takes under a second, and not a whole boot."""
        return self._forks.is_ready

    @contextmanager
    def using(
        self, server: ServerOptions | None = None, page: PageOptions | None = None, *, in_place: bool = False
    ) -> Iterator[None]:
        """Use other options within a block. A server or a page whose options differ is started afresh when needed.

        With `in_place`, a running server is given the further variables and plugins instead, if that is enough.
        """
        earlier = self.server_options, self.page_options
        self._set_options(server or self.server_options, page or self.page_options, in_place)
        try:
            yield
        finally:
            self._set_options(*earlier, in_place=False)

    def add_plugins(self, plugins: Mapping[str, Path]) -> list[Path]:
        """Load further plugins into the running server and into each later one. Return their installed folders."""
        self._set_options(self.server_options.extended({}, plugins), self.page_options, in_place=True)
        return [self._session.job.places.custom_nodes / name for name in plugins]

    def _set_options(self, server: ServerOptions, page: PageOptions, in_place: bool) -> None:
        if server != self.server_options:
            if not (in_place and self.is_up and self.server_options.can_become(server)):
                self.stop()
            custom_nodes, before = self._session.job.places.custom_nodes, self.server_options.plugins
            for name in before.keys() - server.plugins.keys():
                shutil.rmtree(custom_nodes / name, ignore_errors=True)
            added = server.plugins.keys() - before.keys()
            folders = [shutil.copytree(server.plugins[name], custom_nodes / name, dirs_exist_ok=True) for name in added]
            if self._server:
                self._server.extend(self.server_options.changes(server), folders)
        self.server_options, self.page_options = server, page

    def boot(self) -> tuple[Server, bool]:
        """Start a new ComfyUI and wait for its boot. Return the server, and whether it is up.

        If the pack restarts ComfyUI while it loads, the runner starts it again, because the probe would be lost.
        """
        for later in reversed(range(_MOST_BOOTS)):
            self._server = server = self._start()
            if (is_up := server.wait_for_boot()) or not (later and (restart := server.restart)):
                break
            found = explain_end(self._session, server, "while it loaded")
            self._session.report(replace(found, effect="tolerated"))
            self._restart_variables |= restart.variables
            self.stop()
        return server, is_up

    def _start(self) -> Server:
        self._session.events.step("Restarting ComfyUI" if self._boots else "Starting ComfyUI", kind="boot")
        self._boots += 1
        for name, source in self.server_options.plugins.items():  # The job's own options may have a plugin.
            if not (folder := self._session.job.places.custom_nodes / name).exists():
                shutil.copytree(source, folder)
        session, options = self._session, self.server_options
        files = ProbeFiles.create(session.job, self._boots)
        if self._restart_variables:  # The pack restarted ComfyUI because these must be set from the very start.
            self._forks.close()
            options = replace(options, variables={**self._restart_variables, **options.variables})
        is_quick = not self._restart_variables and self._forks.prepare(options)
        has_page = self._page and not self._page.needs_reopening
        if self._sidecar and session.job.workflows and self.page_options.preload and not (is_quick or has_page):
            self._preload = Preload(session, self._sidecar, session.job.server_url)
        server = Server(session.job, session.target, files, self._forks.start(files, options))
        session.server_output = lambda: server.child.lines
        return server

    @contextmanager
    def other_server(self, options: ServerOptions) -> Iterator[Server]:
        """Within the block, run a server that nothing else knows of, in place of the usual one."""
        self.stop()
        job, files = self._session.job, ProbeFiles.create(self._session.job, "other")
        self._forks.prepare(options)
        server = Server(job, self._session.target, files, self._forks.start(files, options))
        try:
            yield server
        finally:
            server.child.end()

    def server(self) -> Server:
        """Return the running server, and restart it if it was stopped. Raise Skipped if it does not start."""
        if self._server is None:
            server, is_up = self.boot()
            if not is_up:
                self._session.provided.discard("server")
                self._session.report(self.diagnose_and_stop(None, "when it was restarted"))
                raise Skipped("ComfyUI did not start again")
            self._session.events.step("ComfyUI is up again")
            return server
        return self._server

    def page(self) -> Page:
        """Return the open page, and open a new one if necessary. Raise Skipped if the last one never opened."""
        server = self.server()
        if self._page and self._page.is_paused and not self._page.needs_reopening:
            self._page.resume(server, self.scripts)
        if self._page is None or self._page.needs_reopening or self._page.options != self._opening:
            if self._page and not self._page.opened:
                raise Skipped("the frontend does not open")
            self._page = Page(self._session, self.sidecar, server, self.scripts, self._opening)
            preload, self._preload = self._preload, None
            self._page.open(preload)
        return self._page

    @property
    def _opening(self) -> PageOptions:
        """The page's options, without the one that matters only during a boot."""
        return replace(self.page_options, preload=False)

    def stop(self, keep_page: bool = False) -> None:
        """Kill the server, so that the next call of `server` or `page` starts a fresh one.

        With `keep_page`, the page stays open if it can't differ from a new one. No prompt may be running then.
        """
        # A script may tell the pack's routes something as the page opens, which the new server would not know.
        # An attached app, such as Comfy Desktop, closes its window with its server.
        if self._page and keep_page and self.is_up and not (self.pack.routes or self._session.job.attached):
            self._page.outlive_server()
        elif self._page and self._server:
            self._page.needs_reopening = True
        if self._server:
            self._server.child.end()
            self._stopped.append(self._server)
        if self._preload:
            self._preload.drop()
        self._server = self._preload = None

    def forget_page(self, only_if_spent: bool = False) -> None:
        """Discard the page, so that the next call of `page` tries again even if this one never opened."""
        if self._page and (self._page.needs_reopening or not only_if_spent):
            self._page = None

    def pause_page(self) -> None:
        """Keep the server's messages from the page until it is next used. It would react to each prompt otherwise."""
        if self._page and not self._page.needs_reopening:
            self._page.pause()
        if not self._page or self._page.needs_reopening:
            self.close_page()

    def close_page(self) -> None:
        """Close the page, so that its scripts do nothing more."""
        if self._page:
            self._page.needs_reopening = True
        self.sidecar.fetch("/close")

    def note_new_inputs(self) -> None:
        """Record that input files were added, so that the page refreshes its lists at the next load."""
        if self._page:
            self._page.has_new_inputs = True

    def explain(self, error: PageFaultError | ServerError, when: str, workflow: str | None = None) -> Evidence:
        """Return the finding for a failed page or server. The server is checked first, as its page fails with it."""
        if isinstance(error, ServerError):
            return self.diagnose_and_stop(error, when, workflow)
        assert self._page is not None
        if self._server and not self._server.api.health_check():
            return self.diagnose_and_stop(None, when, workflow)
        return explain_fault(self._session, self._page, error, workflow)

    def diagnose_and_stop(self, error: ServerError | None, when: str, workflow: str | None = None) -> Evidence:
        """Return the finding for a server that has died or does not answer, and then stop it."""
        server = self._server
        assert server is not None
        # The server's sockets close a moment before its exit code is available.
        wait_until(lambda: server.has_ended, 1)
        if server.has_ended:
            found = explain_end(self._session, server, when)
        elif error and server.api.health_check():
            hint = "server.log has the traceback."
            found = Evidence("server-hangs", f"{error.message} That was {when}.", hint, detail=error.details)
        else:
            found = explain_hang(self._session, server, "server-hangs", f"ComfyUI stopped answering {when}")
        self.stop()
        return replace(found, workflow=workflow)

    def check_health(self, when: str) -> None:
        """After a level, report what went unnoticed: a logged exception, a dead server, or a fault of the probe."""
        if self._sidecar:
            self._sidecar.reach()
        if self._server and self._server.has_ended:
            self._session.report(self.diagnose_and_stop(None, when))
        servers, self._stopped = [*self._stopped, *filter(None, [self._server])], []
        for server in servers:
            self._session.report_all(logged_in(self._session, server))
            faults = [seen for seen in server.observations.since(server.checked) if isinstance(seen, ProbeFault)]
            server.checked = server.observations.mark()
            if faults:
                self._session.events.log(faults[0].trace)
                cause = faults[0].trace.strip().splitlines()[-1]
                message = f"comfy-test's probe failed inside this ComfyUI: {cause}."
                self._session.report(Evidence("server-exited", message, "See session.log.", owner="tool"))
