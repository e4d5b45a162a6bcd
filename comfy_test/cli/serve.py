"""comfy-test serve"""

import errno
import sys
from pathlib import Path
from typing import Annotated

import typer

from comfy_test.cli.report import has_display
from comfy_test.errors import ConfigError
from comfy_test.host.settings import default_logs_folder, home

_USUAL_PORT = 8190
_PORT = typer.Option(min=0, max=65535, metavar="N", help=f"On 127.0.0.1. Default: {_USUAL_PORT}, or any that is free.")
_LOGS = typer.Option("--logs", "--logs-dir", metavar="DIR", help="Where runs are kept.", show_default=False)


def serve(
    port: Annotated[int | None, _PORT] = None,
    logs: Annotated[Path | None, _LOGS] = None,
    show: Annotated[bool, typer.Option("--open/--no-open", help="Open it in a browser, if there is a display.")] = True,
) -> None:
    """Start scenario runs, score their attempts and compare models, in a browser."""
    from comfy_test.scenarios.workers import require_extra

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
    print(f"The runs in {logs} are served there until Ctrl-C. A run that is going goes on.", file=sys.stderr)
    if show and has_display():
        # Some browsers block.
        threading.Thread(target=webbrowser.open, args=(origin + app.single_use_path,), daemon=True).start()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A page of pictures waits for threads, as it should.
    waitress.serve(app, sockets=[listener], threads=8, max_request_body_size=2**21)
