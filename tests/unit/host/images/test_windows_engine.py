"""Against a stand-in for a Windows engine, which refuses what the real one's source refuses. None has run on one."""

import json
import re
import threading
from contextlib import closing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from docker import DockerClient
from docker.errors import APIError

from comfy_test.executors.base import Pod
from comfy_test.executors.docker.executor import DockerExecutor
from comfy_test.executors.docker.windows import WindowsExecutor
from comfy_test.host.images.chain import chain_on
from comfy_test.host.images.comfyui import ComfyUI
from comfy_test.host.images.stages import runs_in
from comfy_test.host.lane.follow import BOOTSTRAP
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.plan.variants import variants_of
from comfy_test.host.request import Request
from comfy_test.host.settings.lanes import shipped_lanes
from comfy_test.host.settings.sources import Sources

POD = Pod("run", "lane-image", "sidecar-image", memory_bytes=2**32, mounts=(("D:\\models", "/models/0"),))
ADDRESSES = {"lane": "172.20.0.2", "sidecar": "172.20.0.3"}


@pytest.fixture
def windows():
    """Yields a client, and what was posted: each path with its body."""
    posted = []

    class Engine(BaseHTTPRequestHandler):
        def do_GET(self):
            address = ADDRESSES[re.search(r"-(lane|sidecar)/", self.path)[1]]
            self.answer(200, Driver="windowsfilter", NetworkSettings={"Networks": {"nat": {"IPAddress": address}}})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
            posted.append((self.path, body))
            refused = [key for key in ("PidsLimit", "MemorySwap") if body.get("HostConfig", {}).get(key)]
            self.answer(400 if refused else 200, Id="1", message=f"Windows does not support {refused}")

        def answer(self, status, **fields):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"" if self.path.endswith("/1/start") else json.dumps(fields).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with closing(DockerClient(f"tcp://127.0.0.1:{server.server_port}", version="1.41")) as client:
            yield client, posted
        server.shutdown()


def test_a_linux_pod_is_refused(windows):
    with pytest.raises(APIError, match="PidsLimit"):
        DockerExecutor(windows[0]).start(POD)


@pytest.mark.parametrize("with_gpu", [False, True])
def test_a_windows_pod_is_two_isolated_processes_that_know_each_others_address(windows, with_gpu):
    client, posted = windows
    executor = WindowsExecutor(client, 8188, 8189, with_gpu)

    executor.start(POD)
    list(executor.exec("lane", [*BOOTSTRAP, "follow"]))

    lane, sidecar = (body["HostConfig"] for path, body in posted if "/containers/create" in path)
    assert (lane["Isolation"], sidecar["Isolation"], sidecar["NetworkMode"]) == ("process", "process", "default")
    assert [device["PathOnHost"][:6] for device in lane.get("Devices", ())] == ["class/"] * with_gpu
    assert (lane["Memory"], lane["Mounts"][0]["Target"], lane["Mounts"][0]["ReadOnly"]) == (2**32, "C:/models/0", True)
    execs = [body for path, body in posted if path.endswith("/exec")]
    assert all(body["Cmd"][0].endswith("\\python.exe") for body in execs)
    relays = [body["Cmd"][-4:-1] for body in execs[:2]]
    assert relays == [[ADDRESSES["sidecar"], "8188", "8189"], [ADDRESSES["lane"], "8189", "8188"]]
    assert [body["User"] for body in execs if body["User"]] == ["ContainerAdministrator"] * with_gpu


@pytest.mark.parametrize("lane", [lane for lane in shipped_lanes() if lane.image and lane.image.system != "linux"])
def test_each_stage_is_given_the_scripts_and_arguments_that_it_uses(lane):
    [variant] = variants_of(Request(lanes=(lane.id,), sources=Sources()), PackConfig())
    comfyui = ComfyUI("source", Path(), "0" * 40, None, None, None, b"", is_bundle=lane.image.portable)

    chain = chain_on("parent", replace(variant.spec, torch="2.16.0"), comfyui)

    assert runs_in(chain.record.recipe)
    assert ("windows/server" in (variant.spec.sources.base_image or "")) == (lane.image.system == "windows")
    for last in (chain.stages[-1], chain.sidecar):
        assert re.search(rb"\nUSER (1000:1000|ContainerUser)\n$", last.dockerfile)
    for stage in (stage for stage in (*chain.stages, chain.sidecar) if stage.system != "linux"):
        text, files = stage.dockerfile.decode(), {Path(name).name for name in stage.files}
        scripts = re.findall(r"windows-step(?:\.cmd)? (\w+)$", text, re.MULTILINE)
        assert scripts and {"steps.py", *(f"{script}.py" for script in scripts)} <= files
        assert set(stage.args) <= set(" ".join(re.findall(r"^ARG (.+)", text, re.MULTILINE)).split())
