"""`docker run`, up to where a real engine is needed."""

import hashlib
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import UnixStreamServer

import pytest

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.engine import engine
from comfy_test.host import run
from tests.unit.host.samples import bound_by_permissions, closed_port, commit, write


@pytest.fixture
def socket_path(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders can be too long for a socket's name.
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/engine")
        yield Path(folder, "engine")


@contextmanager
def engine_at(path, **info):
    class Engine(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"ApiVersion": "1.44", **info}).encode())

        def log_message(self, *_):
            pass

    with UnixStreamServer(str(path), Engine) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def reason_of_broken(code, output, logs):
    [file] = logs.glob("*/*/linux-cpu/results.json")
    results = json.loads(file.read_bytes())
    assert (code, results["verdict"], results["success"]) == (3, "broken", False)
    assert {level["status"] for level in results["level_results"]} == {"skipped"}
    assert output.count(results["reason"]) == 1
    assert "Traceback" not in output
    assert f"Output: {file.parent}" in output
    return results["reason"]


@pytest.fixture
def broken(cli, tmp_path):
    def reason(pack):
        done = cli("docker", "run", pack, "--logs", "logs")
        return reason_of_broken(done.code, done.out + done.err, tmp_path / "logs")

    return reason


@pytest.mark.parametrize("stale_socket", [False, True])
def test_no_engine(broken, pack, socket_path, stale_socket):
    if stale_socket:
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(socket_path))
    assert broken(pack) == (
        f"No Docker engine answers at unix://{socket_path}: "
        "install or start Docker, or set DOCKER_HOST to an engine that is running."
    )


def test_a_context_whose_engine_is_stopped_or_that_is_unknown_is_named(broken, pack, tmp_path, monkeypatch):
    context = {"Name": "colima", "Metadata": {}, "Endpoints": {"docker": {"Host": f"unix://{tmp_path}/stopped"}}}
    meta = f"contexts/meta/{hashlib.sha256(b'colima').hexdigest()}/meta.json"
    write(tmp_path / "docker", {"config.json": '{"currentContext": "colima"}', meta: json.dumps(context)})
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.delenv("DOCKER_HOST")
    assert f"{tmp_path}/stopped, which the Docker context colima names: start that engine" in broken(pack)

    monkeypatch.setenv("DOCKER_CONTEXT", "mistyped")
    with pytest.raises(BrokenError, match="The Docker context mistyped can't be read"), engine():
        pass


def test_an_engine_over_ssh_that_does_not_answer_says_what_to_try(broken, pack, monkeypatch):
    with closed_port() as url:
        monkeypatch.setenv("DOCKER_HOST", address := url.replace("http", "ssh"))
        reason = broken(pack)
    assert (f"`ssh {address} docker version`" if shutil.which("ssh") else "The ssh program is needed") in reason


def test_no_permission_on_the_socket(pack, socket_path, tmp_path):
    command = [*bound_by_permissions(), sys.executable, "-m", "comfy_test", "docker", "run", pack, "--logs", "logs"]
    with engine_at(socket_path, OSType="windows"):
        socket_path.chmod(0)
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
    reason = reason_of_broken(done.returncode, done.stdout + done.stderr, tmp_path / "logs")
    assert reason.startswith("This user has no permission to use the Docker engine's socket")


@pytest.mark.parametrize(
    ("info", "says"),
    [
        ({"OSType": "windows"}, "The Docker engine is in Windows-container mode"),
        ({"OSType": "linux", "MemTotal": 2**31}, "The Docker engine has 2.0 GiB of memory and a lane needs 3.5 GiB"),
    ],
)
def test_an_engine_that_cannot_run_the_lane(broken, pack, socket_path, info, says):
    with engine_at(socket_path, **info):
        assert broken(pack).startswith(says)


def test_a_windows_image_on_a_linux_engine_leads_to_wine(cli, pack, socket_path):
    with engine_at(socket_path, OSType="linux", MemTotal=2**33):
        done = cli("docker", "run", pack, "--cuda", "--portable", "--logs", "logs")
    assert done.code == 3 and "windows-portable-cuda" in done.out and "use windows-wine-cpu" in done.out


def test_a_pack_that_cannot_be_fetched_still_leaves_results(broken):
    with closed_port() as url:
        assert broken(f"{url}/pack.git").startswith(f"{url}/pack.git can't be cloned")


def test_json_alone_is_on_standard_output(cli, tmp_path):
    sha = commit(tmp_path / "ComfyUI-Remote", {"__init__.py": "", "comfy-test.toml": "[test]\nres = 720\n"})
    done = cli("docker", "run", (tmp_path / "ComfyUI-Remote").as_uri(), "--json", "--logs-dir", "logs")
    [lane] = json.loads(done.out)
    folder = Path(lane.pop("dir"))
    assert (lane, lane["commit_hash"]) == (json.loads((folder / "results.json").read_bytes()), sha)
    assert folder.match("logs/Remote-*/main/linux-cpu")
    assert (folder / "comfy-test.toml").read_text() == "[test]\nres = 720\n"
    assert "linux-cpu: BROKEN" in done.err


@pytest.mark.parametrize(
    ("config", "flags", "says"),
    [
        ("[test]\nlevles = []", [], "Did you mean 'levels'?"),
        ('[test]\nlevels = ["instal"]', [], "Did you mean 'install'?"),
        ("[test.platforms]\nlinx = true", [], "Did you mean 'linux'?"),
        ('[test.workflows]\ncpu = ["blurr"]', [], "Did you mean 'blur'?"),
        ("", ["--levels", "syntax,exection"], "Did you mean 'execution'?"),
        ("", ["--level", "sytnax"], "Did you mean 'syntax'?"),
        ("", ["--lane", "linux-cup"], "Did you mean 'linux-cpu'?"),
        ("", ["-W", "blu"], "Did you mean 'blur'?"),
        ("", ["--install-as", "manger"], "Did you mean 'manager'?"),
        ("", ["--levels", ""], "The list of levels is empty"),
        ("", ["--lane", "macos"], "no image for lane macos-cpu"),
        ("", ["--config", "absent.toml"], "absent.toml can't be read"),
        ("", ["--env", "A"], "--env takes KEY=VALUE"),
        ("", ["--secret", "ABSENT"], "this shell has no such variable"),
        ("", ["--memory", "8"], "--memory takes a size"),
        ("", ["--ca-bundle", "absent.pem"], "which is not a file"),
    ],
)
def test_wrong_usage_is_one_line_and_leaves_no_folder(cli, pack, tmp_path, config, flags, says):
    done = cli("docker", "run", write(pack, {"comfy-test.toml": config}), "--logs", "logs", *flags)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert says in done.err
    assert not (tmp_path / "logs").exists()


@pytest.mark.parametrize(("name", "says"), [("absent", "is not a folder"), (".", "is not a node pack")])
def test_what_is_no_pack(cli, name, says):
    done = cli("docker", "run", name)
    assert (done.code, says in done.err) == (2, True)


def test_flag_beats_variable_beats_settings_file_beats_config(cli, pack, home, monkeypatch):
    plans, plan_run = [], run.plan_run
    monkeypatch.setattr(run, "plan_run", lambda *given: plans.extend(plan_run(*given)) or [])

    def chosen(*flags):
        cli("docker", "run", pack, *flags)
        return plans[-1].spec.python, plans[-1].spec.torch

    write(pack, {"comfy-test.toml": '[test]\npython_version = "3.10"\ntorch_version = "2.8.0"'})
    assert chosen() == ("3.10", "2.8.0")
    write(home, {".comfy-test/settings.env": "COMFY_TEST_PYTHON_VERSION=3.11\nCOMFY_TEST_TORCH_VERSION=2.9.0"})
    assert chosen() == ("3.11", "2.9.0")
    monkeypatch.setenv("COMFY_TEST_PYTHON_VERSION", "3.12")
    assert chosen() == ("3.12", "2.9.0")
    assert chosen("--python", "3.13", "--torch-version", "latest") == ("3.13", "latest")


@pytest.mark.parametrize("as_neighbour", [False, True])
def test_a_mistyped_folder_is_not_only_taken_for_a_repository(cli, pack, tmp_path, as_neighbour):
    (tmp_path / "packs/Swatches").mkdir(parents=True)
    done = cli("docker", "run", *([pack, "--with"] if as_neighbour else []), "packs/Swatchs", "--logs", "logs")
    assert "There is no folder packs/Swatchs" in done.out + done.err
    assert "Did you mean 'packs/Swatches'?" in done.out + done.err


def test_an_error_shows_no_character_that_reorders_text(cli, pack):
    done = cli(
        "docker", "run", write(pack, {"workflows/blu\u202er.json": '{"nodes": [], "links": []}'}), "-W", "zzzzzzzz"
    )
    assert ("blu\ufffdr" in done.err, "\u202e" in done.err) == (True, False)


def test_a_seed_that_numpy_refuses_is_wrong_usage(cli, pack):
    done = cli("docker", "run", pack, "--seed", 2**32)
    assert (done.code, "--seed" in done.err) == (2, True)
