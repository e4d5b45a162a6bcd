"""The default sources, served from this machine: a registry, a git remote and a package index."""

import os
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch


def docker(*arguments):
    return subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True).stdout.strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def _serving(command, port, address="127.0.0.1"):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex((address, port)) == 0:
                        break
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


@contextmanager
def registry(folder):
    """Debian's docker-registry. The engine speaks plain HTTP to one on 127.0.0.1."""
    port = free_port()
    folder.mkdir(parents=True, exist_ok=True)
    config = f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}}}}}\nhttp: {{addr: '127.0.0.1:{port}'}}\n"
    (folder / "config.yml").write_text(config)
    with _serving(["docker-registry", "serve", folder / "config.yml"], port):
        yield f"127.0.0.1:{port}"


@contextmanager
def git_remote(repository, address="127.0.0.1"):
    port, programs = free_port(), subprocess.check_output(["git", "--exec-path"], text=True).strip()
    options = ["--export-all", f"--listen={address}", f"--port={port}", f"--base-path={repository.parent}"]
    with _serving([f"{programs}/git-daemon", *options], port, address):
        yield f"git://{address}:{port}/{repository.name}"


class _Quiet(SimpleHTTPRequestHandler):
    def log_request(self, code="-", size="-"):
        self.server.answers.append((self.command, Path(self.path).suffix, code))

    def log_message(self, *_):
        pass

    def copyfile(self, source, sink):
        content = source.read()
        sink.write(content[: len(content) // 2] if self.server.cuts_wheels and self.path.endswith(".whl") else content)


@contextmanager
def index(folder, answers=None, cuts_wheels=False, allowed=True):
    """A folder for each project is a simple index. It listens where containers reach the host.

    `answers` gets each request's method, suffix and status. Unless `allowed` is false, lanes may reach it.
    """
    gateway = docker("network", "inspect", "bridge", "--format={{(index .IPAM.Config 0).Subnet}}")
    address = gateway.partition("/")[0].rpartition(".")[0] + ".1"
    with ThreadingHTTPServer((address, 0), partial(_Quiet, directory=folder)) as server:
        server.cuts_wheels = cuts_wheels
        server.answers = [] if answers is None else answers
        threading.Thread(target=server.serve_forever, daemon=True).start()
        named = [os.environ.get("COMFY_TEST_ALLOW_EGRESS", ""), f"{address}:{server.server_port}" * allowed]
        try:
            with patch.dict(os.environ, COMFY_TEST_ALLOW_EGRESS=",".join(named)):
                yield f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()


def our_images():
    return set(docker("images", "--filter=label=comfy-test.managed=true", "--format={{.Repository}}:{{.Tag}}").split())


@contextmanager
def images_removed_afterwards():
    before = our_images()
    try:
        yield
    finally:
        # The others may be those of a test that runs meanwhile.
        made = [tag for tag in our_images() - before if re.search(r"/(torch|requirements|lane):\w", tag)]
        subprocess.run(["docker", "rmi", *made], check=False, capture_output=True)
