"""Supervises one session of a scenario run, in this process."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from comfy_test.errors import ConfigError, TestError
from comfy_test.host.io.signals import interruptible, uninterrupted
from comfy_test.scenarios.model.protocol import RunState
from comfy_test.scenarios.plan import left_of
from comfy_test.scenarios.store.pack_folder import names_of_extension
from comfy_test.scenarios.store.runs import RunFolder
from comfy_test.scenarios.store.sites import SiteFolder
from comfy_test.scenarios.supervisor.pack_versions import plan_of
from comfy_test.scenarios.supervisor.progress import Listener, ProgressWriter
from comfy_test.scenarios.supervisor.session import RunSession
from comfy_test.scenarios.supervisor.workers import WorkerLocation

SessionRunner = Callable[[SiteFolder, WorkerLocation, str, str], None]
"""Runs the session, given the site's folder, the workers' location, and the address and ledger that they use."""


def on_users_site(progress_writer: ProgressWriter, run_session: SessionRunner) -> None:
    """Wait until no other run uses the user's own site, and run the session there."""

    def waiting(text: str) -> None:
        progress_writer.stop_if_asked()
        progress_writer.say(text, state="waiting")

    site = SiteFolder.of(address := progress_writer.folder.run().site)
    with site.reserved_for(progress_writer.folder, waiting):
        run_session(site, WorkerLocation(), address, str(site.path))


def supervise(
    folder: RunFolder,
    redo: Collection[str],
    listener: Listener,
    host: Callable[[ProgressWriter, SessionRunner], None] = on_users_site,
) -> None:
    """Run the unfinished attempts of a scenario run, or those named in `redo`, on the site that `host` provides.

    Wrong usage raises ConfigError. Every other error is only recorded in the run's progress.
    """
    with interruptible(), folder.supervising(), folder.log.open("ab", buffering=0) as log:
        progress_writer, misuse = ProgressWriter(folder, listener), None

        def run_session(site: SiteFolder, place: WorkerLocation, address: str, ledger: str) -> None:
            about = folder.run().model_dump(include={"browser", "headed", "settings", "facts"})
            where = {"address": address, "ledger_folder": ledger, "in_lane": place.in_lane}
            names = names_of_extension(Path(folder.run().catalogue.folder))
            known = {"extension_names": names, "secrets": place.secret_values}
            run_state = RunState.model_validate(
                {"run": folder.id, "resumed": bool(progress_writer.attempts), **about, **where, **known}
            )
            RunSession(progress_writer, site, place, run_state, redo, log).run()

        try:
            host(progress_writer, run_session)
        except KeyboardInterrupt:
            pass
        except TestError as error:
            progress_writer.fault(str(error))
            misuse = error if isinstance(error, ConfigError) else None
        except Exception as error:  # noqa: BLE001 - the process boundary: a fault of ours is a broken run.
            log.write(traceback.format_exc().encode(errors="replace"))
            progress_writer.fault(f"comfy-test itself failed: {error!r}. {folder.log} has the trace.")
        with suppress(KeyboardInterrupt), uninterrupted():
            state = "finished" if is_complete(progress_writer) and not progress_writer.progress.reason else "stopped"
            progress_writer.show(state=state, doing="", attempt=None, container=None)
    if misuse:
        raise misuse


def is_complete(progress_writer: ProgressWriter) -> bool:
    """Return whether the run has no attempts left."""
    return not left_of(plan_of(progress_writer.folder.run()), progress_writer.attempts)
