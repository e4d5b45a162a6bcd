"""Sees a run through one sitting, in this process."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from comfy_test.errors import ConfigError, TestError
from comfy_test.host.signals import interruptible, uninterrupted
from comfy_test.scenarios.board import Board, Listener
from comfy_test.scenarios.model.talk import Scene
from comfy_test.scenarios.pack_folder import names_of_extension
from comfy_test.scenarios.plan import left_of
from comfy_test.scenarios.sites import SiteFolder
from comfy_test.scenarios.sitting import Sitting
from comfy_test.scenarios.store import RunFolder
from comfy_test.scenarios.versions import plan_of
from comfy_test.scenarios.workers import Place

Sit = Callable[[SiteFolder, Place, str, str], None]
"""Holds the sitting, given the site's folder, the workers' place, and the address and ledger that they see."""


def on_users_site(board: Board, sit: Sit) -> None:
    def waiting(text: str) -> None:
        board.stop_if_asked()
        board.say(text, state="waiting")

    site = SiteFolder.of(address := board.folder.run().site)
    with site.turn_of(board.folder, waiting):
        sit(site, Place(), address, str(site.path))


def supervise(
    folder: RunFolder, redo: bool, listener: Listener, host: Callable[[Board, Sit], None] = on_users_site
) -> None:
    """Wrong usage raises ConfigError. All else ends in the run's progress."""
    with interruptible(), folder.supervising(), folder.log.open("ab", buffering=0) as log:
        board, misuse = Board(folder, listener), None

        def sit(site: SiteFolder, place: Place, address: str, ledger: str) -> None:
            about = folder.run().model_dump(include={"browser", "settings", "facts"})
            where = {"address": address, "ledger_folder": ledger, "in_lane": place.in_lane}
            names = names_of_extension(Path(folder.run().catalogue.folder))
            known = {"extension_names": names, "secrets": place.secret_values}
            scene = Scene.model_validate({"run": folder.id, "resumed": bool(board.attempts), **about, **where, **known})
            Sitting(board, site, place, scene, redo, log).hold()

        try:
            host(board, sit)
        except KeyboardInterrupt:
            pass
        except TestError as error:
            board.fault(str(error))
            misuse = error if isinstance(error, ConfigError) else None
        except Exception as error:  # noqa: BLE001 - the process boundary: a fault of ours is a broken run.
            log.write(traceback.format_exc().encode(errors="replace"))
            board.fault(f"comfy-test itself failed: {error!r}. {folder.log} has the trace.")
        with suppress(KeyboardInterrupt), uninterrupted():
            state = "finished" if is_complete(board) and not board.progress.reason else "stopped"
            board.show(state=state, doing="", attempt=None, container=None)
    if misuse:
        raise misuse


def is_complete(board: Board) -> bool:
    return not left_of(plan_of(board.folder.run()), board.attempts)
