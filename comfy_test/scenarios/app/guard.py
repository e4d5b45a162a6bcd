"""Keeps other sites and users out. Adding a pack runs its code, so no page but the app's own may make a request."""

from __future__ import annotations

import re
import secrets
import threading
from collections.abc import Iterable
from hmac import compare_digest
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Response, request
from werkzeug.utils import redirect

from comfy_test.scenarios.app.workspace import workspace

# Any other name could be one that a stranger has pointed at 127.0.0.1. The port may be a tunnel's.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self' data:; "
    "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def refuse_strangers() -> Response | None:
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        return _refusal("This app answers only to 127.0.0.1 and localhost.")
    own = f"http://{host}"
    # `same-site` is another port of this machine, such as the ComfyUI under test. `none` is the address bar.
    from_here = request.headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none")
    if (from_here and request.headers.get("Origin", own) == own) or has_ticket():
        return None
    return _refusal("This app takes no request from another site. Type its address into the address bar.")


class BehindToken:
    """Serves the app under a path that can't be guessed, which keeps out this machine's other users.

    A cookie would not do: a browser sends it to every port of 127.0.0.1, the ComfyUI under test included.
    """

    def __init__(self, app: WSGIApplication) -> None:
        self._app = app
        self.path = f"/{secrets.token_urlsafe(16)}"
        self.single_use_path = f"/{secrets.token_urlsafe(16)}"
        """Leads to `path` once. It is for a browser's command line, which every user can read."""
        self._unused = threading.Lock()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        first, slash, rest = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        given = f"/{first}".encode(errors="replace")
        if compare_digest(given, self.path.encode()):
            return self._app({**environ, "SCRIPT_NAME": self.path, "PATH_INFO": slash + rest}, start_response)
        if compare_digest(given, self.single_use_path.encode()) and self._unused.acquire(blocking=False):
            return redirect(f"{self.path}/")(environ, start_response)
        return _refusal("Open the whole address that `comfy-test serve` printed.")(environ, start_response)


def has_ticket() -> bool:
    """A sandboxed report is another site, which asks for its own pictures. Their address can't be guessed."""
    given = (request.view_args or {}).get("ticket", "")
    return compare_digest(given.encode(errors="replace"), workspace().ticket.encode())


def confine(response: Response) -> Response:
    """A response that has set one of these itself keeps it."""
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    response.headers.setdefault("Cross-Origin-Resource-Policy", "same-origin")
    response.headers.setdefault("Referrer-Policy", "same-origin")
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def _refusal(message: str) -> Response:
    return Response(f"{message}\n", 403, mimetype="text/plain")
