"""A local server with the two calls of the Comfy Registry's published API that comfy-test uses."""

import io
import json
import math
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

MOST_ON_A_PAGE = 2


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, packs = urlsplit(self.path), self.server.packs
        query = dict(parse_qsl(url.query))
        if self.server.outages:
            self.server.outages -= 1
            return self._send(503, b"")
        match url.path.split("/")[1:]:
            case ["nodes"]:
                page, limit = int(query.get("page", 1)), min(int(query.get("limit", 10)), MOST_ON_A_PAGE)
                nodes = [self._entry(name) for name in list(packs)[(page - 1) * limit : page * limit]]
                counts = {
                    "page": page,
                    "limit": limit,
                    "total": len(packs),
                    "totalPages": math.ceil(len(packs) / limit),
                }
                return self._send(200, json.dumps({"nodes": nodes, **counts}).encode())
            case ["nodes", name, "install"] if packs.get(name):
                if (version := query.get("version", [*packs[name]][-1])) in packs[name]:
                    return self._send(200, json.dumps(self._release(name, version)).encode())
            case ["archives", name, version, "node.zip"]:
                return self._send(200, packs[name][version])
        return self._send(404, b'{"error": "", "message": "Not found"}')

    def _entry(self, name):
        entry = {"id": name, "status": "NodeStatusBanned" if name.startswith("banned") else "NodeStatusActive"}
        versions = list(self.server.packs[name])
        return entry | ({"latest_version": self._release(name, versions[-1])} if versions else {})

    def _release(self, name, version):
        address = f"http://127.0.0.1:{self.server.server_port}/archives/{name}/{version}/node.zip"
        return {"node_id": name, "version": version, "status": "NodeVersionStatusActive", "downloadUrl": address}

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def comfy_registry(packs):
    """`packs` has each id's archives by version, the latest last. The server's `outages` requests get a 503."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.packs, server.outages, server.url = packs, 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
