"""What a lane can reach. Every server here is one that the test starts."""

import base64
import json
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from tests.e2e.harness import docker_run, write
from tests.e2e.local_sources import index

PASSWORD = "made-up-password-0123"
CALLER = """
import glob, json, os, socket, urllib.request

def attempt(call, *arguments):
    try:
        return call(*arguments)
    except OSError as error:
        return type(error).__name__

def connect(host, port, device=b""):
    with socket.socket() as caller:
        caller.settimeout(10)
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
        caller.connect((host, port))
    return "connected"

def send(host, port):
    return socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (host, port))

def fetch(url):
    return urllib.request.urlopen(url, timeout=10).read().decode()

readable = "".join(attempt(lambda: open(file, errors="replace").read()) for file in glob.glob("/proc/*/environ"))
"""


def seen_by_a_pack(folder, expression, *flags, config=""):
    script = f"{CALLER}\njson.dump({expression}, open('/outbox/seen.bin', 'w'))"
    pack = write(folder / "pack", {"__init__.py": "", "install.py": script, "comfy-test.toml": config})
    run = docker_run(pack, folder / "logs", "--fresh", "--levels", "install", *flags)
    assert run.exit_code == 0, run.terminal
    return json.loads((run.folder / "seen.bin").read_bytes())


def address_of(url):
    return urlsplit(url).hostname, urlsplit(url).port


def test_a_lane_reaches_on_the_host_only_what_the_user_named(tmp_path):
    with (
        index(tmp_path, allowed=False) as private,
        index(tmp_path, allowed=False) as source,
        index(tmp_path, allowed=False) as asked,
    ):
        closed = address_of(private)
        calls = [
            f"attempt(connect, *{each})" for each in (closed, (*closed, b"eth0"), *map(address_of, (source, asked)))
        ]
        flags = ("--env", f"PIP_INDEX_URL={source}", "--allow-egress", urlsplit(asked).netloc)
        config = f'[test]\nextra_pip_indices = ["{private}"]\n'
        seen = seen_by_a_pack(tmp_path, f"[{', '.join(calls)}, attempt(send, *{closed})]", *flags, config=config)

    assert seen == ["ConnectionRefusedError", "ConnectionRefusedError", "connected", "connected", "PermissionError"]


class EchoingProxy(StreamRequestHandler):
    """It forwards nothing, and answers with the request, as a proxy's error page may."""

    def handle(self):
        self.server.asked.append(head := b"".join(iter(self.rfile.readline, b"\r\n")))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + head)


@contextmanager
def proxy_on(address):
    with ThreadingTCPServer((address, 0), EchoingProxy) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_a_lane_uses_the_proxy_and_never_has_its_login(tmp_path):
    with index(tmp_path, allowed=False) as private, proxy_on(address_of(private)[0]) as proxy:
        host, port = proxy.server_address
        calls = f"fetch('http://only-the-proxy-knows.invalid/'), attempt(fetch, {private!r})"
        expression = f"[{calls}, attempt(connect, {host!r}, {port}), (readable + str(os.environ))[::-1]]"
        flags = ("--proxy", f"http://me:{PASSWORD}@{host}:{port}")
        page, through_the_proxy, around_the_relay, backwards = seen_by_a_pack(tmp_path, expression, *flags)

    login = base64.b64encode(f"me:{PASSWORD}".encode())
    assert [b"Proxy-Authorization: Basic " + login in head for head in proxy.asked] == [True]
    assert ("only-the-proxy-knows" in page, login.decode() in page) == (True, False)
    assert (through_the_proxy, around_the_relay) == ("HTTPError", "ConnectionRefusedError")
    assert ("https_proxy" in backwards[::-1], PASSWORD in backwards[::-1]) == (True, False)
