"""The commands `comfy-test report` and `serve`."""

import errno
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from comfy_test.cli.flags.options import Logs
from comfy_test.errors import ConfigError
from comfy_test.host.settings.env import default_logs_folder, home

_FOLDER = "A logs folder, or the folder of one sweep, run or lane. Default: where runs are kept."
_USUAL_PORT = 8190
_PORT = typer.Option(
    min=0, max=65535, metavar="N", help=f"The port on 127.0.0.1. Default: {_USUAL_PORT}, or a free one."
)


def report(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help=_FOLDER, show_default=False)] = None,
    show: Annotated[bool, typer.Option("--open/--no-open", help="Open it in a browser, if there is a display.")] = True,
    against: Annotated[
        str | None, typer.Option(metavar="SWEEP", help="Show what has changed since this sweep, or `previous`.")
    ] = None,
) -> None:
    """Render the latest run's report again, and open it."""
    import webbrowser

    from comfy_test.cli.display.sweep import render_sweep
    from comfy_test.host.features.sweep.ledger import LEDGER
    from comfy_test.host.features.sweep.series import last_used_sweep
    from comfy_test.host.output.recording import conclude_killed_runs
    from comfy_test.host.output.reports import render_latest

    folder = (folder or _last_used_logs()).expanduser().resolve()
    try:
        conclude_killed_runs(folder)
        sweep = folder if (folder / LEDGER).is_file() else last_used_sweep(folder)
        page = render_sweep(sweep or folder, against) if sweep or against else render_latest(folder)
    except OSError as error:
        raise ConfigError(f"The report can't be made: {error}. Copy the run to a folder of your own.") from None
    print(page)
    if show and has_display():
        webbrowser.open(page.as_uri())


def _last_used_logs() -> Path:
    usual = (default_logs_folder(), default_logs_folder(native=True))
    return max(usual, key=lambda folder: folder.stat().st_mtime if folder.is_dir() else 0)


def has_display() -> bool:
    """Return whether there is a graphical display.

    Without one, `webbrowser` would start a text browser in the terminal.
    """
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def serve(
    port: Annotated[int | None, _PORT] = None,
    logs: Logs = None,
    show: Annotated[bool, typer.Option("--open/--no-open", help="Open it in a browser, if there is a display.")] = True,
) -> None:
    """Start scenario runs, score their attempts and compare models, in a browser."""
    from comfy_test.scenarios.supervisor.workers import require_extra

    require_extra("flask", "waitress")
    import logging
    import socket
    import threading
    import webbrowser

    import waitress

    from comfy_test.scenarios.app.guard import BehindToken
    from comfy_test.scenarios.app.server import create_app

    logs = (logs or default_logs_folder()).expanduser().resolve()
    if logs.exists() and not logs.is_dir():
        raise ConfigError(f"{logs} is not a folder. Name the logs folder with --logs.")
    try:
        listener = socket.create_server(("127.0.0.1", _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is not None:
            cause = "is in use" if error.errno == errno.EADDRINUSE else "can't be opened"
            raise ConfigError(f"Port {port} {cause}. Name another with --port, or 0 for any that is free.") from None
        listener = socket.create_server(("127.0.0.1", 0))
    app = BehindToken(create_app(logs, home() / "scenario-packs.json"))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    print(f"{origin}{app.path}/", flush=True)
    print(f"The runs in {logs} are served there until Ctrl-C. Active runs continue after that.", file=sys.stderr)
    if show and has_display():
        # Opening some browsers blocks, so it happens in a thread.
        threading.Thread(target=webbrowser.open, args=(origin + app.single_use_path,), daemon=True).start()
    # It is normal that a page with many pictures waits for threads, so that warning is hidden.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    waitress.serve(app, sockets=[listener], threads=8, max_request_body_size=2**21)
