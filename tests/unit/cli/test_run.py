"""`comfy-test run`, up to where a lane or a ComfyUI is needed."""

import json

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host import run
from comfy_test.host.io.environment import plain_environment
from comfy_test.host.launchers.native import desktop_app
from comfy_test.host.launchers.native.attach import server_address
from comfy_test.host.launchers.native.machine import free_port
from comfy_test.host.plan import native
from comfy_test.host.settings.sources import Sources
from tests.unit.host.samples import write


@pytest.fixture
def on(monkeypatch):
    return lambda system: monkeypatch.setattr(native, "this_system", lambda: system)


@pytest.mark.parametrize(
    ("system", "flags", "lane"),
    [
        ("linux", "", "linux-cpu"),
        ("linux", "--gpu", "linux-cuda"),
        ("macos", "--force", "macos-cpu"),
        ("macos", "--desktop --dev", "macos-desktop"),
        ("windows", "--cuda", "windows-cuda"),
        ("windows", "--portable --cuda", "windows-portable-cuda"),
        ("windows", "--desktop --cuda", "windows-desktop-cuda"),
    ],
)
def test_the_flags_of_version_0_4_add_up_to_a_lane_of_this_system(cli, pack, on, monkeypatch, system, flags, lane):
    plans, plan_run = [], run.plan_run
    monkeypatch.setattr(run, "plan_run", lambda *given: plans.extend(plan_run(*given)) or [])
    monkeypatch.setattr(run, "write_run_page", lambda _: None)
    on(system)
    cli("run", pack, *flags.split())
    assert [plan.name for plan in plans] == [lane]


@pytest.mark.parametrize(
    ("system", "flags", "says"),
    [
        ("macos", "--cuda", "macOS has no CUDA lane"),
        ("linux", "--desktop", "Linux has no desktop lane"),
        ("linux", "--lane macos", "needs macOS"),
        ("linux", "--lane slim", "exists only as an image"),
        ("windows", "--portable --desktop", "exclude each other"),
        ("windows", "--cdp-port 9222", "Add --desktop"),
        ("linux", "--network none", "Only a container's network"),
        ("linux", "--server-url localhost:1 --repeat 3", "--repeat needs the probe"),
        ("linux", "--server-url localhost:1 --python 3.12,3.13", "one server as it is"),
        ("linux", "--server-url http://ann:secret@localhost:1", "not 'http://localhost:1'"),
    ],
)
def test_what_this_machine_cannot_be_is_refused(cli, pack, on, system, flags, says):
    on(system)
    done = cli("run", pack, *flags.split())
    assert (done.code, says in done.err) == (2, True), done.err


@pytest.mark.parametrize("typed", ["127.0.0.1:8188", " http://127.0.0.1:8188/#abc ", "HTTP://0.0.0.0:8188/"])
def test_an_address_is_taken_as_people_copy_it(typed):
    assert server_address(typed) == "http://127.0.0.1:8188"


def test_no_server_is_a_broken_run_and_leaves_no_workspace(cli, pack, home):
    with free_port() as port:
        done = cli("run", pack, "--server-url", f"127.0.0.1:{port}", "--json")
    [results] = json.loads(done.out)
    assert (done.code, results["provenance"]["install_mode"]) == (3, "attach")
    assert results["reason"].startswith(f"There is no ComfyUI at http://127.0.0.1:{port}.")
    assert results["dir"].startswith(str(home.resolve() / "comfy-test-logs"))
    assert list((home / ".comfy-test/docker/workspaces").iterdir()) == []


def test_a_lane_gets_no_token_and_no_python_setting_of_the_shell(monkeypatch):
    for name in ("GH_TOKEN", "PYTHONPATH", "PYTHONUTF8", "VIRTUAL_ENV", "LANG"):
        monkeypatch.setenv(name, "given")
    assert [name for name, value in plain_environment(Sources()).items() if value == "given"] == ["LANG"]


def test_the_app_gets_a_profile_with_one_of_its_own_installations(on, tmp_path, monkeypatch):
    on("windows")
    monkeypatch.setenv("APPDATA", str(tmp_path))
    with pytest.raises(BrokenError, match="has no standalone installation"):
        desktop_app.installation(None)
    own = {
        "sourceId": "standalone",
        "status": "installed",
        "installPath": str(write(tmp_path, {"ComfyUI/main.py": ""})),
    }
    records = [
        {"name": "Comfy Cloud", "sourceId": "cloud", "lastLaunchedAt": 9},
        own | {"name": "Legacy", "adopted": True, "lastLaunchedAt": 8},
        own | {"name": "Старая"},
        own | {"name": "Daily", "lastLaunchedAt": 2, "launchArgs": "--listen --port=8188 --cpu-vae", "outputDir": "D:"},
    ]
    write(tmp_path, {"Comfy Desktop/installations.json": json.dumps(records, ensure_ascii=False)})
    assert desktop_app.installation("старая")["name"] == "Старая"
    with pytest.raises(ConfigError, match="Legacy"):
        desktop_app.installation("Legacy")

    desktop_app.write_profile(tmp_path / "profile", desktop_app.installation(None), tmp_path / "copy", 20001, cpu=True)

    [record] = json.loads((tmp_path / "profile/installations.json").read_bytes())
    assert (record["installPath"], record["launchArgs"]) == (str(tmp_path / "copy"), "--cpu-vae --port 20001 --cpu")
    assert (record["name"], "outputDir" in record) == ("Daily", False)
