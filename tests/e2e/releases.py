"""Serves portable bundles on loopback, at the addresses that GitHub gives a repository's releases."""

import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from comfy_test.host.images.portable import ASSET, _seven_zip


def pack_bundle(folder, archive):
    """With the filter that the real ones have."""
    command = [_seven_zip(), "a", "-t7z", "-m0=lzma2", "-mx=1", "-mf=BCJ2", "-bso0", "-bsp0", archive, folder]
    subprocess.run(command, check=True)
    return archive


@contextmanager
def releases(archives):
    """`archives` are by tag, the latest last. Yields the address, and the paths that were asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            files = {f"/releases/download/{tag}/{ASSET}": file for tag, file in archives.items()}
            if self.path == "/releases/latest":
                self.send_response(302)
                self.send_header("Location", f"/releases/tag/{list(archives)[-1]}")
            else:
                self.send_response(200 if self.path in files or "/tag/" in self.path else 404)
            self.end_headers()
            if self.path in files:
                with files[self.path].open("rb") as content:
                    shutil.copyfileobj(content, self.wfile)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/releases", asked
        finally:
            server.shutdown()
