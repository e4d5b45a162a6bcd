"""A page that the browser begins to open while ComfyUI boots. If anything is amiss, it is opened the plain way.

Serves the frontend's files while ComfyUI boots, so that the browser has fetched and parsed them by then.

None of its modules runs yet: those wait for the end of the page, which is held back until ComfyUI is up. A pack can
change what ComfyUI serves, so such a page counts only if ComfyUI then gives the very same for each file.
"""

from __future__ import annotations

import http.client
import mimetypes
import re
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from comfy_test.errors import BrokenError
from comfy_test.model import browser as api
from comfy_test.runner.server.sidecar_client import PageFaultError, SidecarClient
from comfy_test.runner.session import Session

# Any other, such as a content security policy, may change how the page behaves.
_PLAIN_HEADER = re.compile(
    "accept-ranges|cache-control|content-(length|type)|date|etag|expires|last-modified|pragma|server|vary",
    re.IGNORECASE,
)
_SCRIPTS = (".js", ".mjs")
_TIMEOUT_SECONDS = 10


class Preload:
    def __init__(self, session: Session, sidecar: SidecarClient, url: str) -> None:
        self._session, self._sidecar = session, sidecar
        self._files = EarlyFrontend(session.target.site_packages / "comfyui_frontend_package/static")
        self._begun = False
        self._asking = threading.Thread(target=self._begin, args=(url,), daemon=True)
        self._asking.start()

    def finish(self, asked: api.Open) -> api.Opened | None:
        """With ComfyUI up. None unless the page is the one that ComfyUI would have served."""
        self._asking.join()
        try:
            if not self._begun:
                return None
            self._sidecar.fetch("/connect")
            self._files.released.set()
            port = self._session.job.port
            if self._files.is_what_comfyui_serves(port):
                opened = self._sidecar.ask("/open", asked.model_copy(update={"preloaded": True}), api.Opened)
                if self._files.is_what_comfyui_serves(port):  # With those that were still on their way.
                    return opened
            self._session.events.log("ComfyUI serves another frontend than its package holds, so the page loads anew.")
            return None
        except PageFaultError:  # Only a page that was opened the plain way may be held against the pack.
            return None
        finally:
            self._files.end()

    def drop(self) -> None:
        """Its request is over on return, or it could come after a later one and replace that page."""
        self._asking.join()
        self._files.end()

    def _begin(self, url: str) -> None:
        # An older ComfyUI has its frontend elsewhere. A browser that fails now will again, when a level needs it.
        if (self._files.folder / "index.html").is_file():
            with suppress(BrokenError, PageFaultError):
                self._sidecar.fetch("/preload", api.Preload(url=url, files_url=self._files.url))
                self._begun = True


class EarlyFrontend(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.served: dict[str, tuple[str, bytes | None]] = {}
        """By path: the content's type, and the content if there was any."""
        self.released = threading.Event()
        threading.Thread(target=self._serve, daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    def is_what_comfyui_serves(self, port: int) -> bool:
        """Of the files that were served since the last time of asking."""
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT_SECONDS)) as comfyui:
            try:
                return all(_serves(comfyui, path, *self.served.pop(path)) for path in list(self.served))
            except (OSError, http.client.HTTPException):
                return False

    def end(self) -> None:
        self.released.set()
        threading.Thread(target=self.shutdown, daemon=True).start()

    def _serve(self) -> None:
        with self:
            self.serve_forever()

    def handle_error(self, request: object, client_address: object) -> None:
        """A page that is closed drops its connections."""


class _Handler(BaseHTTPRequestHandler):
    server: EarlyFrontend
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        name = "index.html" if self.path == "/" else unquote(self.path.partition("?")[0]).lstrip("/")
        kind = "text/javascript" if name.endswith(_SCRIPTS) else mimetypes.guess_type(name)[0] or ""
        content = None
        with suppress(OSError, ValueError):
            content = None if ".." in Path(name).parts else (self.server.folder / name).read_bytes()
        self.server.served[self.path] = kind, content
        self.send_response_only(404 if content is None else 200)
        self.send_header("Content-Type", kind)
        # With no length, the page is over only when its connection is.
        self.send_header(
            *(("Connection", "close") if self.path == "/" else ("Content-Length", str(len(content or ""))))
        )
        self.end_headers()
        self.wfile.write(content or b"")
        if self.path == "/":
            self.server.released.wait()


def _serves(comfyui: http.client.HTTPConnection, path: str, kind: str, content: bytes | None) -> bool:
    comfyui.request("GET", path)
    answer = comfyui.getresponse()
    its_kind = answer.headers.get_content_type().replace("application/javascript", "text/javascript")
    plain = all(map(_PLAIN_HEADER.fullmatch, answer.headers.keys()))
    return (answer.read(), answer.status, its_kind, plain) == (content, 200, kind, True)
