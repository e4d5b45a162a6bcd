"""What every executor must do. A new one joins by adding itself to the `executor` fixture."""

import io
import os
import tarfile
import uuid

import pytest

from comfy_test.executors.base import Pod
from comfy_test.executors.docker import DockerExecutor
from comfy_test.executors.engine import RUN, engine
from comfy_test.host.archive import Member, archive_of
from tests.e2e.harness import EXAMPLE, docker_run

PYTHON = ["/opt/comfy-test/venv/bin/python", "-c"]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return docker_run(EXAMPLE, tmp_path_factory.mktemp("logs"), "--levels", "syntax").results["provenance"]["image"]


@pytest.fixture(params=["docker"])
def executor(image):
    pod = Pod(uuid.uuid4().hex, image, image, memory_bytes=2**29)
    with engine() as client:
        executor = DockerExecutor(client)
        try:
            executor.start(pod)
            yield executor
        finally:
            executor.stop()
        assert client.containers.list(all=True, filters={"label": f"{RUN}={pod.run_id}"}) == []


def python(executor, role, code):
    return b"".join(executor.exec(role, [*PYTHON, code])).decode().strip()


def put(executor, *members):
    with archive_of(members) as archive:
        executor.put("lane", "/inbox", archive)


def test_files_go_in_and_come_out_whole(executor):
    content = os.urandom(3 * 2**20)
    put(executor, Member("données/a b.bin", content))

    with tarfile.open(fileobj=io.BytesIO(b"".join(executor.get("lane", "/inbox/données")))) as archive:
        assert archive.extractfile("données/a b.bin").read() == content
    with pytest.raises(FileNotFoundError):
        list(executor.get("lane", "/inbox/absent"))


def test_both_share_one_loopback_and_neither_has_privileges(executor):
    listen = "from socket import *; s = create_server(('', 9099)); print(flush=True); s.accept()[0].send(b'hi')"
    server = executor.exec("lane", [*PYTHON, listen])
    next(server)
    call = "import socket; print(socket.create_connection(('127.0.0.1', 9099)).recv(2).decode())"
    rights = "import os, re; print(os.getuid(), re.search(r'CapBnd:\\s(.*)', open('/proc/self/status').read())[1])"

    assert python(executor, "sidecar", call) == "hi"
    assert {python(executor, role, rights) for role in ("lane", "sidecar")} == {"1000 0000000000000000"}


def test_an_end_is_reported_and_its_files_can_still_be_had(executor):
    assert executor.state("lane").running
    waiting = executor.exec("lane", [*PYTHON, "import time; print(flush=True); time.sleep(600)"])
    next(waiting)
    put(executor, Member("code/ends.py", b"print('goodbye'); raise SystemExit(7)"), Member("start", b"ends\n"))

    assert list(waiting) == []
    while (state := executor.state("lane")).running:
        pass
    assert (state.exit_code, state.last_output.strip()) == (7, "goodbye")
    assert b"SystemExit(7)" in b"".join(executor.get("lane", "/inbox/code/ends.py"))
    assert python(executor, "lane", "print('too late')") == ""


def test_stopping_twice_is_harmless(executor):
    executor.stop()
    executor.stop()

    assert not executor.state("lane").running
