"""Protects the web app from other web sites, from other local users, and from files that tested code wrote.

Adding a pack runs its code, so only the app's own pages may make requests. A file that tested code wrote is shown or
downloaded, and never runs as a part of the app.
"""

from __future__ import annotations

import re
import secrets
import threading
from collections.abc import Iterable
from contextlib import suppress
from hmac import compare_digest
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Response, request, send_file
from werkzeug.exceptions import NotFound
from werkzeug.utils import redirect

from comfy_test.scenarios.app.workspace import workspace

# Any other name could be one that an attacker has pointed at 127.0.0.1. The port may be a tunnel's.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self' data:; "
    "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_MEDIA = {
    **{f".{kind}": f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "avif")},
    **{f".{kind}": f"video/{kind}" for kind in ("mp4", "webm")},
    **{f".{kind}": f"audio/{kind}" for kind in ("flac", "ogg", "wav")},
    ".jpg": "image/jpeg",
    ".mp3": "audio/mpeg",
    ".opus": "audio/ogg",
}
_TEXT = (".txt", ".md", ".json", ".jsonl", ".log", ".csv", ".toml", ".yaml", ".xml", ".html", ".js", ".py")
_INERT = "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' data:; media-src 'self'; frame-ancestors 'none'"
# With no allow-same-origin, a report's scripts have an origin of their own, which the guard refuses.
_REPORT = (
    f"{_INERT}; script-src 'unsafe-inline'; form-action 'none'; sandbox allow-scripts allow-downloads allow-popups"
)


def refuse_foreign_requests() -> Response | None:
    """Return a 403 response if the request names another host or comes from another site, or else None."""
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
    """WSGI middleware that serves the app under a random path, which keeps out this machine's other users.

    A cookie would not work: a browser sends it to every port of 127.0.0.1, including the ComfyUI under test.
    """

    def __init__(self, app: WSGIApplication) -> None:
        self._app = app
        self.path = f"/{secrets.token_urlsafe(16)}"
        self.single_use_path = f"/{secrets.token_urlsafe(16)}"
        """This path redirects to `path` once. It is for a browser's command line, which every user can read."""
        self._unused = threading.Lock()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Pass a request under the secret path to the app, redirect the single-use path, and refuse any other."""
        first, slash, rest = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        given = f"/{first}".encode(errors="replace")
        if compare_digest(given, self.path.encode()):
            return self._app({**environ, "SCRIPT_NAME": self.path, "PATH_INFO": slash + rest}, start_response)
        if compare_digest(given, self.single_use_path.encode()) and self._unused.acquire(blocking=False):
            return redirect(f"{self.path}/")(environ, start_response)
        return _refusal("Open the whole address that `comfy-test serve` printed.")(environ, start_response)


def has_ticket() -> bool:
    """Return whether the request's URL contains the secret ticket for report files.

    A sandboxed report counts as another site, so it needs the ticket to load its own images.
    """
    given = (request.view_args or {}).get("ticket", "")
    return compare_digest(given.encode(errors="replace"), workspace().ticket.encode())


def confine(response: Response) -> Response:
    """Add the security headers to a response. A policy or cache header that it already has is kept."""
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    response.headers.setdefault("Cross-Origin-Resource-Policy", "same-origin")
    response.headers.setdefault("Referrer-Policy", "same-origin")
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def _refusal(message: str) -> Response:
    return Response(f"{message}\n", 403, mimetype="text/plain")


def file_in(folder: Path, path: str) -> Path:
    """Return the file at a path inside a folder, or raise NotFound if it is missing, outside or hidden.

    Links are resolved before the check. Hidden files include a lane's copy of uncommitted work.
    """
    with suppress(OSError, ValueError, RuntimeError):
        if not path.startswith(("/", "\\")) and ":" not in path[:2]:  # Windows would connect to a //host/share.
            file = (folder / path).resolve()
            if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts):
                return file
    raise NotFound("There is no such file. A redo replaces an attempt's files.")


def send_inert(file: Path) -> Response:
    """Send a file so that no script in it can run. Its type comes from a short list, so HTML is shown as text."""
    suffix = file.suffix.lower()
    if suffix in _MEDIA:  # In a sandbox, Chromium's own player can't load its video.
        return _send(file, _MEDIA[suffix], _INERT)
    kind = "image/svg+xml" if suffix == ".svg" else "text/plain" if suffix in _TEXT else "application/octet-stream"
    return _send(file, kind, f"{_INERT}; sandbox allow-downloads")


def send_report(file: Path) -> Response:
    """Send a report's HTML in a sandbox, where its scripts run but can't use the app."""
    return _send(file, "text/html", _REPORT)


def _send(file: Path, kind: str, policy: str) -> Response:
    name = "".join(letter if letter.isprintable() else "_" for letter in file.name)
    response = send_file(file, kind, download_name=name, etag=False)
    response.headers["Content-Security-Policy"] = policy
    response.headers["Referrer-Policy"] = "no-referrer"
    return response
