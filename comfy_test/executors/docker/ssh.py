"""Connects to a Docker engine over SSH as the docker command does: the user's ssh runs `docker system dial-stdio`.

The Docker client's own SSH support needs paramiko, has no timeouts, and fails when a stream is closed early.
"""

from __future__ import annotations

import os
import shlex
import socket
import subprocess
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from docker import DockerClient
from docker.constants import MINIMUM_DOCKER_API_VERSION
from requests import PreparedRequest
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection

_CHUNK_BYTES = 1 << 18
_KEPT_CONNECTIONS = 8


def client_over_ssh(address: str, seconds: int) -> DockerClient:
    """Return a client of the engine at `ssh://[user@]host[:port][/path/of/the/socket]`."""
    url = urlsplit(address)
    remote = ["docker", *(["--host", f"unix://{url.path}"] if url.path.strip("/") else []), "system", "dial-stdio"]
    command = ["ssh", "-T", "-o", f"ConnectTimeout={seconds}", "--", f"ssh://{url.netloc}", shlex.join(remote)]
    # With a version given, the client makes no request before its transport is replaced.
    client = DockerClient("unix:///unused", version=MINIMUM_DOCKER_API_VERSION, timeout=seconds)
    api: Any = client.api
    api.mount("http+docker://", _Adapter(command))
    api._version = api._retrieve_server_version()
    return client


class _Adapter(HTTPAdapter):
    def __init__(self, command: list[str]) -> None:
        super().__init__()
        self._pool = _Pool("localhost", maxsize=_KEPT_CONNECTIONS, command=command)

    def get_connection_with_tls_context(self, *_: Any, **__: Any) -> HTTPConnectionPool:
        return self._pool

    def request_url(self, request: PreparedRequest, proxies: Any) -> str:
        return request.path_url

    def close(self) -> None:
        self._pool.close()


class _Connection(HTTPConnection):
    def __init__(self, *arguments: Any, command: list[str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._command = command

    def connect(self) -> None:
        # ssh has a process group of its own, so that it outlives a Ctrl-C and the containers can still be removed.
        flags = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        pipe = subprocess.PIPE
        ssh = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, start_new_session=True, creationflags=flags)
        ours, theirs = socket.socketpair()
        ours.settimeout(self.timeout if isinstance(self.timeout, int | float) else None)
        self.sock = ours
        threading.Thread(target=_copy_streams, args=(theirs, ssh), daemon=True).start()


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


def _copy_streams(link: socket.socket, ssh: subprocess.Popen[bytes]) -> None:
    """Copy data in both directions until either side ends. On Windows, a socket can't be a process's input."""
    assert ssh.stdin and ssh.stdout
    requests, answers = ssh.stdin, ssh.stdout.fileno()

    def send() -> None:
        with suppress(OSError, ValueError):
            while chunk := link.recv(_CHUNK_BYTES):
                requests.write(chunk)
                requests.flush()
        ssh.terminate()

    threading.Thread(target=send, daemon=True).start()
    with suppress(OSError), ssh, link:
        try:
            while chunk := os.read(answers, _CHUNK_BYTES):
                link.sendall(chunk)
        finally:
            ssh.terminate()
            link.shutdown(socket.SHUT_RDWR)
