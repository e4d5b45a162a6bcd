"""comfy-test report"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from comfy_test.errors import ConfigError
from comfy_test.host.settings import default_logs_folder

_FOLDER = "A logs folder, or the folder of one sweep, run or lane. Default: where runs are kept."


def report(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help=_FOLDER, show_default=False)] = None,
    show: Annotated[bool, typer.Option("--open/--no-open", help="Open it in a browser, if there is a display.")] = True,
    against: Annotated[
        Path | None, typer.Option(metavar="SWEEP", help="For a sweep: say what has changed since that one.")
    ] = None,
) -> None:
    """Render the latest run's report again, and open it."""
    import webbrowser

    from comfy_test.cli.sweep import render_sweep
    from comfy_test.host.output.killed import conclude_killed_runs
    from comfy_test.host.output.reports import render_latest
    from comfy_test.host.sweep.ledger import LEDGER
    from comfy_test.host.sweep.opening import sweep_of

    folder = (folder or _last_used_logs()).expanduser().resolve()
    try:
        conclude_killed_runs(folder)
        if against or (folder / LEDGER).is_file():
            page = render_sweep(folder, against and against.expanduser().resolve())
        elif sweep := sweep_of(page := render_latest(folder), folder):
            page = render_sweep(sweep, None)
    except OSError as error:
        raise ConfigError(f"The report can't be made: {error}. Copy the run to a folder of your own.") from None
    print(page)
    if show and has_display():
        webbrowser.open(page.as_uri())


def _last_used_logs() -> Path:
    usual = (default_logs_folder(), default_logs_folder(native=True))
    return max(usual, key=lambda folder: folder.stat().st_mtime if folder.is_dir() else 0)


def has_display() -> bool:
    """Without one, `webbrowser` would start a text browser in the terminal."""
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
