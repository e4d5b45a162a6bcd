"""Serves what strangers' code wrote. It is shown or downloaded, and never runs as a part of the app."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from flask import Response, send_file
from werkzeug.exceptions import NotFound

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


def file_in(folder: Path, path: str) -> Path:
    """Links are followed first. What is hidden stays so, such as a lane's copy of uncommitted work."""
    with suppress(OSError, ValueError, RuntimeError):
        if not path.startswith(("/", "\\")) and ":" not in path[:2]:  # To resolve //host/share, Windows would call it.
            file = (folder / path).resolve()
            if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts):
                return file
    raise NotFound("There is no such file. A redo replaces an attempt's files.")


def send_inert(file: Path) -> Response:
    """The type comes from a short list, so that markup is shown as its source."""
    suffix = file.suffix.lower()
    if suffix in _MEDIA:  # In a sandbox, Chromium's own player can't load its video.
        return _send(file, _MEDIA[suffix], _INERT)
    kind = "image/svg+xml" if suffix == ".svg" else "text/plain" if suffix in _TEXT else "application/octet-stream"
    return _send(file, kind, f"{_INERT}; sandbox allow-downloads")


def send_report(file: Path) -> Response:
    return _send(file, "text/html", _REPORT)


def _send(file: Path, kind: str, policy: str) -> Response:
    name = "".join(letter if letter.isprintable() else "_" for letter in file.name)
    response = send_file(file, kind, download_name=name, etag=False)
    response.headers["Content-Security-Policy"] = policy
    response.headers["Referrer-Policy"] = "no-referrer"
    return response
