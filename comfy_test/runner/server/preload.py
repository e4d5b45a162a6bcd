"""Lets the browser fetch and parse the frontend while ComfyUI boots, to save time.

The runner serves the frontend's files itself. No module runs yet, because modules wait for the end of the HTML, which
is held back until ComfyUI is up. A pack can change what ComfyUI serves, so the page is used only if ComfyUI then serves
exactly the same files. Otherwise the page is opened in the normal way.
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

# Any other header, such as a content security policy, may change how the page behaves.
_PLAIN_HEADER = re.compile(
    "accept-ranges|cache-control|content-(length|type)|date|etag|expires|last-modified|pragma|server|vary",
    re.IGNORECASE,
)
_SCRIPTS = (".js", ".mjs")
_TIMEOUT_SECONDS = 10


class Preload:
    """A page that starts to load in the background as soon as this object is created."""

    def __init__(self, session: Session, sidecar: SidecarClient, url: str) -> None:
        self._session, self._sidecar = session, sidecar
        self._files = EarlyFrontend(session.target.site_packages / "comfyui_frontend_package/static")
        self._begun = False
        self._asking = threading.Thread(target=self._begin, args=(url,), daemon=True)
        self._asking.start()

    def finish(self, asked: api.Open) -> api.Opened | None:
        """Finish opening the page now that ComfyUI is up. Return None if it must be opened in the normal way."""
        self._asking.join()
        try:
            if not self._begun:
                return None
            self._sidecar.fetch("/connect")
            self._files.released.set()
            port = self._session.job.port
            if self._files.is_what_comfyui_serves(port):
                opened = self._sidecar.ask("/open", asked.model_copy(update={"preloaded": True}), api.Opened)
                # This covers the files that were still loading at the first check.
                if self._files.is_what_comfyui_serves(port):
                    return opened
            self._session.events.log("ComfyUI's frontend differs from its package's, so the page loads again.")
            return None
        except PageFaultError:  # Only a page that was opened in the normal way may count against the pack.
            return None
        finally:
            self._files.end()

    def drop(self) -> None:
        """Abandon the preloaded page. This waits for its request, which could otherwise replace a later page."""
        self._asking.join()
        self._files.end()

    def _begin(self, url: str) -> None:
        # An older ComfyUI has its frontend elsewhere. A browser that fails now will fail again when a level needs it,
        # and is reported then.
        if (self._files.folder / "index.html").is_file():
            with suppress(BrokenError, PageFaultError):
                self._sidecar.fetch("/preload", api.Preload(url=url, files_url=self._files.url))
                self._begun = True


class EarlyFrontend(ThreadingHTTPServer):
    """An HTTP server for the frontend's files, which remembers what it served."""

    request_queue_size = 64

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.served: dict[str, tuple[str, bytes | None]] = {}
        """For each served path, the content type and the content, which is None if the file was missing."""
        self.released = threading.Event()
        threading.Thread(target=self._serve, daemon=True).start()

    @property
    def url(self) -> str:
        """The base URL of this file server."""
        return f"http://127.0.0.1:{self.server_port}"

    def is_what_comfyui_serves(self, port: int) -> bool:
        """Return whether ComfyUI serves the same for each file served since the last call."""
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT_SECONDS)) as comfyui:
            try:
                return all(_serves(comfyui, path, *self.served.pop(path)) for path in list(self.served))
            except (OSError, http.client.HTTPException):
                return False

    def end(self) -> None:
        """Let the held page finish, and shut this server down in the background."""
        self.released.set()
        threading.Thread(target=self.shutdown, daemon=True).start()

    def _serve(self) -> None:
        with self:
            self.serve_forever()

    def handle_error(self, request: object, client_address: object) -> None:
        """Ignore a failed request, which is expected when the page is closed during a download."""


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
        # The HTML is sent without a length, so it ends only when its connection closes.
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
