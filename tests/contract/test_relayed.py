"""The way that a Windows engine's pod is joined, on the Linux engine."""

import uuid

import pytest

from comfy_test.executors.base import Pod
from comfy_test.executors.docker.engine import engine
from comfy_test.executors.docker.windows import RelayedExecutor

PYTHON = ["/opt/comfy-test/venv/bin/python", "-c"]
PORTS = {"lane": 8188, "sidecar": 8189}
ANSWER = """
import hashlib, socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(flush=True)
connection, _ = listener.accept()
connection.sendall(hashlib.sha256(connection.makefile("rb").read()).digest())
"""
ASK = """
import hashlib, os, socket, sys, time
deadline, content = time.monotonic() + 60, os.urandom(3_000_000)
while (connection := socket.socket()).connect_ex(("127.0.0.1", int(sys.argv[1]))) and time.monotonic() < deadline:
    time.sleep(0.05)
connection.sendall(content)
connection.shutdown(socket.SHUT_WR)
print(connection.makefile("rb").read() == hashlib.sha256(content).digest(), os.readlink("/proc/self/ns/net"))
"""


@pytest.fixture
def executor(small_image):
    with engine() as client:
        executor = RelayedExecutor(client, PORTS["lane"], PORTS["sidecar"])
        try:
            executor.start(Pod(uuid.uuid4().hex, small_image, small_image, memory_bytes=2**29))
            yield executor
        finally:
            executor.stop()


def test_each_reaches_the_others_loopback_from_a_network_of_its_own(executor):
    said = []
    for asking, answering in (("lane", "sidecar"), ("sidecar", "lane")):
        server = executor.exec(answering, [*PYTHON, ANSWER, str(PORTS[answering])])
        next(server)
        said.append(b"".join(executor.exec(asking, [*PYTHON, ASK, str(PORTS[answering])])).split())

    assert [whole for whole, _ in said] == [b"True", b"True"]
    assert said[0][1] != said[1][1]
