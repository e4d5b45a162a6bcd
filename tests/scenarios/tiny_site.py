"""The example extension's own library behind a small page, with no ComfyUI."""

import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "assistant"
_EXTENSION = runpy.run_path(str(EXAMPLE / "library.py"))
Library = _EXTENSION["Library"]

USERS_STYLES = '[{"name":"Mine",\r\n "prompt":"été 日本"} ]'.encode()
USERS_SETTINGS = b'{ "allow_delete":true,\r\n"url": "http://127.0.0.1:1/v1" }'
_PAGE = b"""<!doctype html><button onclick="out.textContent = 'Hello'">Greet</button><p id=out></p>
<input type=file id=file><button onclick="file.click()">Choose</button>"""


def users_library(folder):
    """With as many backups as the app keeps, so that any further one pushes one out."""
    folder.mkdir(parents=True)
    (folder / "styles.json").write_bytes(USERS_STYLES)
    (folder / "settings.json").write_bytes(USERS_SETTINGS)
    library = Library(folder)
    library.pin(library.back_up("precious"), True)
    for number in range(_EXTENSION["LOOSE_BACKUPS"]):
        library.back_up(f"mine {number}")
    return library


def users_data(folder):
    """All that must come back."""
    backups = [each for each in Library(folder).backups() if not each["note"].startswith("comfy-test")]
    return (folder / "styles.json").read_bytes(), (folder / "settings.json").read_bytes(), backups


class TinySite(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.library = folder, users_library(folder)
        self.url = f"http://127.0.0.1:{self.server_port}/wp/"
        self.actions, self.is_down = [], False
        self.trap = lambda moment, action: False
        """Called before and after each action. If it is true, the request is left unanswered."""
        self.turn = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def data(self):
        return users_data(self.folder)

    def names(self):
        return [style["name"] for style in self.library.styles()]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.is_down:
            return
        self._send(200 if self.path == "/wp/" else 404, _PAGE, "text/html")

    def do_POST(self):
        site, action = self.server, self.path.removeprefix("/wp/assistant/")
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not site.trap("before", action):
            with site.turn:
                site.actions.append(action)
                try:
                    status, answer = 200, site.library.act(action, arguments)
                except _EXTENSION["Refused"] as refusal:
                    status, answer = 409, {"error": str(refusal)}
            if not site.trap("after", action):
                self._send(status, json.dumps(answer).encode(), "application/json")
                return
        self.rfile.read(1)

    def _send(self, status, body, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
