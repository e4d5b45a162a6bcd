"""github.com's git service on 127.0.0.1, and a checkout as actions/checkout leaves it.

git takes the server for its proxy, so that URLs, and the config keys that match them, are the real ones.
"""

import base64
import os
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.e2e.harness import git

_KEY = "http.https://github.com/.extraheader"


def login(token):
    return base64.b64encode(f"x-access-token:{token}".encode()).decode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        logins = self.headers.get_all("Authorization", [])
        self.server.logins.append(logins)
        if len(logins) > 1:
            self.send_error(400, "Duplicate header: Authorization")
            return
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "ann" if logins else "",  # A push needs one.
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        said = subprocess.run(["git", "http-backend"], input=content, env=variables, capture_output=True).stdout
        head, _, body = said.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.send_response(int(headers.pop("Status", "200")[:3]))
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def finish(self):
        super().finish()
        self.request.close()

    def log_message(self, *_):
        pass


@contextmanager
def github(folder, home):
    """Serves `folder/OWNER/REPO` to the git of that home. Yields the Authorization headers of each request."""
    pem = home / "github.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", pem]
    subprocess.run(["openssl", "req", "-x509", "-subj", "/CN=test", *key, "-out", pem], check=True, capture_output=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.logins, server.tls = folder, [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(pem)
        settings = f"proxy = http://127.0.0.1:{server.server_port}\nsslVerify = false\npostBuffer = 100m\n"
        (home / ".gitconfig").write_text(f'[http "https://github.com/"]\n{settings}')
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.logins
        finally:
            server.shutdown()


def leave_credentials(checkout, version, temporary):
    """Up to version 5 the header is in the checkout's config. From 6 on it is in a file that the config includes."""
    header = f"AUTHORIZATION: basic {login('of-the-checkout')}"
    if version < 6:
        git(checkout, "config", _KEY, header)
    else:
        file = temporary / "git-credentials.config"
        git(checkout, "config", "--file", file, _KEY, header)
        git(checkout, "config", f"includeIf.gitdir:{checkout.resolve()}/.git.path", file)
