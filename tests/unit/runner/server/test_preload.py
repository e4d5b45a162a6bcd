"""A page that was begun before ComfyUI was up counts only if ComfyUI serves the same."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from comfy_test.runner.server.preload import EarlyFrontend
from tests.unit.host.samples import write

FILES = {"index.html": "<p>", "assets/a b.js": "1"}
fetch = build_opener(ProxyHandler({})).open


@contextmanager
def comfyui(folder, headers):
    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            for header in headers.items():
                self.send_header(*header)
            super().end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def early(tmp_path):
    server = EarlyFrontend(write(tmp_path / "static", FILES))
    yield server
    server.end()


@pytest.mark.parametrize(
    ("files", "headers", "same"),
    [
        ({}, {"Cache-Control": "no-cache"}, True),
        ({"index.html": "<p><script>"}, {}, False),
        ({"assets/a b.js": "2"}, {}, False),
        ({}, {"Cross-Origin-Embedder-Policy": "require-corp"}, False),
    ],
)
def test_each_file_and_header_is_compared(early, tmp_path, files, headers, same):
    early.released.set()
    assert [fetch(early.url + path).read() for path in ("/", "/assets/a%20b.js")] == [b"<p>", b"1"]

    with comfyui(write(tmp_path / "served", FILES | files), headers) as port:
        assert early.is_what_comfyui_serves(port) is same


def test_the_page_ends_only_when_it_is_released(early):
    page = fetch(early.url, timeout=0.2)

    assert page.read(3) == b"<p>"
    with pytest.raises(TimeoutError):
        page.read()


def test_nothing_outside_its_folder_is_served(early, tmp_path):
    write(tmp_path, {"secret.js": "1"})

    with pytest.raises(HTTPError, match="404"):
        fetch(f"{early.url}/assets/%2e%2e/%2e%2e/secret.js")
