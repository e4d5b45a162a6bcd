"""What every executor must do. A new one joins by adding itself to the `executor` fixture."""

import gc
import io
import os
import sys
import tarfile
import uuid
from contextlib import closing, contextmanager

import psutil
import pytest

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Pod
from comfy_test.executors.docker.engine import RUN, engine
from comfy_test.executors.docker.executor import DockerExecutor
from comfy_test.executors.kubernetes.api import Api
from comfy_test.executors.kubernetes.executor import KubernetesExecutor
from comfy_test.executors.kubernetes.pool import Pool, Resources
from comfy_test.executors.kubernetes.status import Pods
from comfy_test.executors.native.executor import NativeExecutor
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.output.collect import received
from comfy_test.host.settings.data import ROOT

PYTHON = ["/opt/comfy-test/venv/bin/python", "-c"]


@contextmanager
def on_docker(request, run_id):
    with engine() as client:
        yield DockerExecutor(client), request.getfixturevalue("small_image")
        assert client.containers.list(all=True, filters={"label": f"{RUN}={run_id}"}) == []


@contextmanager
def on_kubernetes(request, _):
    cluster, registry = request.getfixturevalue("cluster"), request.getfixturevalue("small_registry")
    little = Resources(requests={"cpu": "50m", "memory": "64Mi"})
    pool, api = Pool(registry=registry, resources=little, sidecar_resources=little), Api(cluster.kubeconfig)
    with closing(Pods(api)) as pods:
        yield KubernetesExecutor(api, pods, pool), f"{registry}/small:1"
    assert cluster.leftovers == []


@contextmanager
def natively(request, _):
    workspace, environments = request.getfixturevalue("tmp_path"), dict.fromkeys(("lane", "sidecar"), os.environ)
    before = set(psutil.Process().children(recursive=True))
    yield NativeExecutor(workspace, ROOT / "dockerfiles/bootstrap.py", environments), sys.executable
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.fixture(params=[on_docker, on_kubernetes, natively], ids=["docker", "kubernetes", "native"])
def executor(request):
    run_id = uuid.uuid4().hex
    with request.param(request, run_id) as (executor, image):
        try:
            executor.start(Pod(run_id, image, image, memory_bytes=2**29))
            yield executor
        finally:
            executor.stop()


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


@pytest.mark.parametrize("executor", [on_docker], indirect=True, ids=["docker"])
def test_a_command_leaves_no_connection_to_the_garbage_collector(executor):
    """From Python 3.13, the collector prints a traceback for each."""
    gc.disable()
    try:
        before = psutil.Process().num_fds()
        assert [python(executor, "lane", f"print({n})") for n in range(10)] == list("0123456789")
        assert psutil.Process().num_fds() < before + 5
    finally:
        gc.enable()


def test_a_transfer_that_is_given_up_holds_nothing_up(executor):
    put(executor, Member("large", bytes(20 * 2**20)))

    with pytest.raises(BrokenError, match="is over") as _kept, received(executor.get("lane", "/inbox/large"), 2**20):
        pass

    assert executor.state("lane").running


def test_both_share_one_loopback_and_no_container_has_privileges(executor):
    listen = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], end='', flush=True)"
    server = executor.exec("lane", [*PYTHON, f"{listen}; s.accept()[0].send(b'hi')"])
    call = f"import socket; print(socket.create_connection(('127.0.0.1', {int(next(server))})).recv(2).decode())"
    rights = "import os, re; print(os.getuid(), re.search(r'CapBnd:\\s(.*)', open('/proc/self/status').read())[1])"

    assert python(executor, "sidecar", call) == "hi"
    if not isinstance(executor, NativeExecutor):  # That one confines nothing, and says so.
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


def test_a_cut_network_is_confirmed_or_said_not_to_be_and_comes_back(executor):
    """A cluster's network plugin may well enforce no policy. tests/cluster plays one that does."""
    interfaces = "import socket; print(len(socket.if_nameindex()))"
    before = python(executor, "sidecar", interfaces)

    why_not = executor.cut_network()

    if isinstance(executor, DockerExecutor):
        assert (why_not, int(python(executor, "sidecar", interfaces))) == (None, int(before) - 1)
    elif isinstance(executor, NativeExecutor):
        assert "can't cut" in why_not
    else:
        assert why_not is None or "does not enforce" in why_not
    assert (executor.restore_network(), python(executor, "sidecar", interfaces)) == (None, before)
