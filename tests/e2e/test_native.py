"""`comfy-test run`: natively, attached and in the Desktop app's stand-in, beside the container lane."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import av
import psutil
import pytest
import requests

from comfy_test.executors.native.tree import ProcessTree
from comfy_test.host.launchers.native.machine import free_port
from comfy_test.host.launchers.native.store import folder_of
from comfy_test.model.levels import DEFAULT_LEVELS
from tests.e2e.harness import COMMAND, EXAMPLE, NO_FILM, comfy_test, copy_of, docker_run, write

pytestmark = pytest.mark.slow  # The first makes an environment of some gigabytes, and each copies it.

FAULTY = ("undeclared-python-dep", "node-raised", "workflow-missing-input")
# Unless it is named, only a container runs `exercise`.
USUAL = ("--levels", ",".join(level for level in DEFAULT_LEVELS if level != "exercise"))
ON_WINDOWS = "import comfy_test.host.plan.native as l; l.this_system = lambda: 'windows'; import comfy_test.__main__"


def run(pack, logs, *flags, env=None, **options):
    env = {"COMFY_TEST_WORKSPACE_DIR": logs / "workspaces", **(env or {})}
    return comfy_test("run", pack, "--json", "--logs", logs, *flags, env=env, **options)


def findings(done):
    keys = ("code", "severity", "message", "file", "line", "node", "workflow")
    return [
        {key: found[key] for key in keys} for found in done.results["findings"] if found["code"] != "checks-skipped"
    ]


def outputs(done):
    return {name: [output["sha256"] for output in workflow["outputs"]] for name, workflow in done.workflows.items()}


def eventually(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)
    return condition()


def answers(url):
    try:
        return requests.get(f"{url}/system_stats", timeout=60, proxies={"http": ""}).ok
    except requests.ConnectionError:
        return False


def files_of(folder):
    stats = {path: path.lstat() for path in folder.rglob("*") if not path.is_dir()}
    return hashlib.sha256(repr(sorted((p, s.st_size, s.st_mtime_ns) for p, s in stats.items())).encode()).hexdigest()


@pytest.fixture(scope="module")
def packs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packs")
    return {"example": shutil.copytree(EXAMPLE, folder / EXAMPLE.name)} | {k: copy_of(k, folder) for k in FAULTY}


@pytest.fixture(scope="module")
def in_a_container(packs, tmp_path_factory):
    return cache(lambda kind: docker_run(packs[kind], tmp_path_factory.mktemp("container"), *USUAL))


@pytest.fixture(scope="module")
def kept(packs, tmp_path_factory):
    """A workspace that has ComfyUI and the example pack."""
    logs = tmp_path_factory.mktemp("kept")
    done = run(packs["example"], logs, "--levels", "install", "--persist")
    assert done.exit_code == 0, done.terminal
    [workspace] = logs.glob("workspaces/*/linux-cpu")
    assert sorted(path.name for path in workspace.iterdir()) == ["ComfyUI", "venv"]
    yield workspace
    shutil.rmtree(workspace, ignore_errors=True)


@contextmanager
def served(workspace, *packs):
    for pack in packs:
        shutil.copytree(pack, workspace / "ComfyUI/custom_nodes" / pack.name, dirs_exist_ok=True)
    with free_port() as port:
        command = [workspace / "venv/bin/python", "main.py", "--cpu", "--port", str(port)]
        server = ProcessTree(command, workspace / "ComfyUI", os.environ, subprocess.DEVNULL)
        try:
            assert eventually(lambda: answers(f"http://127.0.0.1:{port}"))
            yield f"http://127.0.0.1:{port}"
        finally:
            server.end()
            for pack in packs:
                shutil.rmtree(workspace / "ComfyUI/custom_nodes" / pack.name)


@pytest.mark.parametrize("kind", ["example", *FAULTY])
def test_native_and_attached_runs_find_what_the_container_does(kind, packs, in_a_container, kept, tmp_path):
    expected, native = in_a_container(kind), run(packs[kind], tmp_path, *USUAL)
    with served(kept, packs[kind]) as url:
        attached = run(packs[kind], tmp_path, "--server-url", url, *USUAL)
        assert answers(url)

    assert {found["code"] for found in expected.complaints} == {kind} - {"example"}
    for done in (native, attached):
        assert (done.exit_code, findings(done)) == (expected.exit_code, findings(expected)), done.terminal
        assert (outputs(done), done.results["nodes"]) == (outputs(expected), expected.results["nodes"])
        assert "runs unconfined" in done.terminal
    assert native.levels == expected.levels
    skipped = {name for name, status in attached.levels.items() if status != expected.levels[name]}
    assert {"install"} <= skipped <= {"install", "instantiation", "validation"}
    assert {attached.levels[name] for name in skipped} == {"skipped"}
    assert [done.results["provenance"]["install_mode"] for done in (native, attached)] == ["fresh", "attach"]
    assert list((tmp_path / "workspaces").iterdir()) == []
    assert not (kept / "ComfyUI/user/default/comfy.settings.json").exists()


def test_an_attached_server_gets_inputs_for_the_while_and_its_death_is_a_failure(kept, tmp_path):
    picture = {
        "1": {"class_type": "LoadImage", "inputs": {"image": "absent.png"}},
        "2": {"class_type": "PreviewImage", "inputs": {"images": ["1", 0]}},
    }
    model = picture | {"1": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": "absent.safetensors"}}}
    model["2"] = {"class_type": "PreviewAny", "inputs": {"source": ["1", 0]}}
    graphs = {"a-picture": picture, "b-model": model, "z-after": picture}
    pack = write(copy_of("native-crash", tmp_path), {f"workflows/{n}.json": json.dumps(g) for n, g in graphs.items()})

    with served(kept, pack) as url:
        done = run(pack, tmp_path, "--server-url", url)

    statuses = {name: workflow["status"] for name, workflow in done.workflows.items()}
    assert statuses == {"a-picture": "pass", "b-model": "skipped", "native-crash": "fail", "z-after": "skipped"}
    assert [found["code"] for found in done.complaints] == ["server-exited"]
    assert done.finding("stand-in-input", "note", "absent.png")
    assert not (kept / "ComfyUI/input/absent.png").exists()


def test_two_at_once_and_neither_changes_the_base(kept, tmp_path):
    vandal = """
import pathlib, sysconfig
for file in (pathlib.Path(sysconfig.get_path("purelib"), "yaml/__init__.py"), pathlib.Path("../../nodes.py")):
    with file.open("a") as end:
        end.write("\\n# patched\\n")
"""
    pair = [write(copy_of(kind, tmp_path), {"install.py": vandal}) for kind in ("node-raised", "v3-entrypoint")]
    before = files_of(folder_of("any").parent)

    def light(pack):
        return run(pack, tmp_path, "--levels", "execution_light")

    marks = {path: path.stat() for path in folder_of("any").parent.glob("*/last-used")}
    with ThreadPoolExecutor() as pool:
        failed, passed = pool.map(light, pair)

    assert ([found["code"] for found in failed.complaints], passed.exit_code) == (["node-raised"], 0), passed.terminal
    for path, stat in marks.items():
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert files_of(folder_of("any").parent) == before


def test_nothing_is_left_when_comfy_test_is_killed(kept, tmp_path):
    env = os.environ | NO_FILM | {"COMFY_TEST_WORKSPACE_DIR": str(tmp_path / "workspaces")}
    command = [*COMMAND, "run", copy_of("node-hangs", tmp_path), "--logs", tmp_path / "logs"]
    cli = psutil.Popen(command, env=env, stdout=subprocess.DEVNULL)
    try:
        assert eventually(lambda: any('"node_started"' in f.read_text() for f in tmp_path.glob("logs/**/events.jsonl")))
        family = cli.children(recursive=True)
        assert any("chrom" in each.name() for each in family)
    finally:
        cli.kill()
        cli.wait()

    assert eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), 120)
    assert list((tmp_path / "workspaces").iterdir()) == []


def test_the_desktop_driver_works_a_window_over_its_debugging_port(packs, in_a_container, kept, tmp_path):
    theirs = tmp_path / "ComfyUI-Installs/Daily"
    shutil.copytree(kept / "ComfyUI", theirs / "ComfyUI")
    write(theirs / "ComfyUI/custom_nodes/theirs", {"__init__.py": "raise SystemExit"})
    subprocess.run(["cp", "-al", kept / "venv", theirs / "ComfyUI/.venv"], check=True)
    record = {"id": "inst-1", "name": "Daily", "sourceId": "standalone", "status": "installed"}
    record |= {"installPath": str(theirs), "launchArgs": "--port 8188"}
    write(tmp_path, {"Comfy Desktop/installations.json": json.dumps([record])})
    write(tmp_path, {"app": f"#!{sys.executable}\n{Path(__file__).with_name('stand_in_desktop.py').read_text()}"})
    (tmp_path / "app").chmod(0o755)
    # A failed workflow restarts the app, and those of the example come after it.
    pack = shutil.copytree(packs["example"], tmp_path / EXAMPLE.name)
    shutil.copytree(packs["node-raised"], pack / "faulty")
    shutil.copy(pack / "faulty/workflows/node-raised.json", next(pack.glob("*workflows")) / "a-fault.json")
    shutil.rmtree(pack / "faulty/workflows")
    with (pack / "__init__.py").open("a") as entry:
        entry.write("\nfrom .faulty import NODE_CLASS_MAPPINGS as more\nNODE_CLASS_MAPPINGS.update(more)\n")
    before = files_of(theirs)

    env = {"APPDATA": tmp_path, "COMFY_TEST_DESKTOP_APP": tmp_path / "app"}
    done = run(pack, tmp_path, "--desktop", env=env, command=[sys.executable, "-c", ON_WINDOWS])

    assert (done.results["lane"], done.results["provenance"]["install_mode"]) == ("windows-desktop", "desktop")
    assert ([found["code"] for found in done.complaints], done.levels["install"]) == (["node-raised"], "passed")
    assert outputs(done) == outputs(in_a_container("example")) | {"a-fault": []}, done.terminal
    for name in done.workflows:
        with av.open(str(done.folder / f"videos/{name}/driver.mp4")) as video:
            assert next(video.decode(video=0)).height == 1080
    assert files_of(theirs) == before
    shutil.rmtree(theirs)
