import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import comfy_test
from comfy_test import errors
from comfy_test.host import run
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.output.results import results_of
from comfy_test.host.settings.data import PACKAGE
from comfy_test.model import event as ev
from tests.unit.host.samples import run_started, write

ERRORS = "TestError ConfigError SetupError ServerError WorkflowError VerificationError TestTimeoutError DownloadError"
OTHERS = "run_tests load_config discover_config TestConfig WorkflowConfig PlatformTestConfig TestResult"
IN_A_LANE = """
import sys
sys.modules.update(dict.fromkeys(["docker", "typer", "rich", "yaml", "dotenv", "pathspec", "pydantic"]))
from comfy_test import TestError, WorkflowError
print(isinstance(WorkflowError("a", "b"), TestError), WorkflowError("a", details="b").details)
del sys.modules["pydantic"]
from comfy_test import *
try:
    run_tests()
except ConfigError as error:
    print(error)
"""


def test_the_exported_names_and_their_stub():
    assert sorted(comfy_test.__all__) == sorted([*ERRORS.split(), *OTHERS.split(), "CONFIG_FILE_NAMES"])
    assert sorted(line.split()[-1] for line in (PACKAGE / "__init__.pyi").read_text().splitlines()) == sorted(
        comfy_test.__all__
    )
    assert all(getattr(comfy_test, name) is getattr(errors, name) for name in ERRORS.split())
    assert [getattr(comfy_test, name).__name__ for name in OTHERS.split()] == OTHERS.split()
    assert comfy_test.CONFIG_FILE_NAMES == ("comfy-test.toml",)
    assert not hasattr(comfy_test, "nothing")


def test_run_tests_heeds_the_variables_that_the_command_does(monkeypatch, tmp_path):
    requests = []
    monkeypatch.setattr("comfy_test.host.run.run_on_docker", lambda request: requests.append(request) or [])
    variables = {"LANE": "slim", "MEMORY": "8g", "GPUS": "1", "MODELS": str(tmp_path), "DOWNLOAD_MODELS": "1"}
    for name, value in {**variables, "SCREENSHOT_TIMEOUT": "5000"}.items():
        monkeypatch.setenv(f"COMFY_TEST_{name}", value)
    monkeypatch.setenv("COMFY_LOCAL_WHEELS", str(tmp_path))

    comfy_test.run_tests()
    comfy_test.run_tests(lanes=["a", "b"], gpus="0", models="mine", env={"A": "b=c"}, workflow="w", config="c.toml")

    plain, given = requests
    assert (plain.lanes, plain.memory_bytes, plain.gpus, plain.models) == (("slim",), 8 << 30, ("1",), (tmp_path,))
    assert (plain.download_models, plain.browser_seconds, plain.local_wheels) == (True, 5, tmp_path)
    assert (given.lanes, given.gpus, given.models, given.env) == (("a", "b"), ("0",), (Path("mine"),), {"A": "b=c"})
    assert (given.filters.only, given.config) == (("w",), Path("c.toml"))


def test_the_package_works_with_only_what_a_lane_has(tmp_path):
    shutil.copytree(PACKAGE / "model", tmp_path / "comfy_test/model")
    for file in PACKAGE.glob("*.py"):
        shutil.copy(file, tmp_path / "comfy_test")
    done = subprocess.run([sys.executable, "-c", IN_A_LANE], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("True b\nrun_tests() works on the host, not inside a lane.")


def test_reading_configs(root):
    assert comfy_test.discover_config(root).levels[-1] == "exercise"
    write(root, {"comfy-test.toml": '[test]\nlevels = "registration"', "ci.toml": "[test]\nres = 720"})
    assert comfy_test.discover_config(str(root)).levels == ("install", "registration")
    assert comfy_test.load_config(str(root / "ci.toml")).res == 720
    for function in (comfy_test.load_config, comfy_test.discover_config):
        with pytest.raises(errors.ConfigError, match="absent"):
            function(root / "absent")


def test_run_tests_gives_a_result_for_each_lane(root, tmp_path):
    write(root, {"__init__.py": ""})
    results = comfy_test.run_tests(root, lanes=["linux", "slim"], levels="install", logs=tmp_path / "logs")
    assert [(result.lane, result.verdict) for result in results] == [
        ("linux-cpu", "broken"),
        ("linux-cpu-slim", "broken"),
    ]
    assert results[0].reason.startswith("No Docker engine answers")
    [file] = tmp_path.glob("logs/*/local/linux-cpu/results.json")
    assert comfy_test.TestResult.model_validate_json(file.read_bytes()) == results[0]


@pytest.mark.parametrize(("asked", "says"), [({"levels": ["instal"]}, "'install'"), ({"lanes": []}, "is empty")])
def test_run_tests_raises_for_wrong_usage(root, asked, says):
    with pytest.raises(errors.ConfigError, match=says):
        comfy_test.run_tests(write(root, {"__init__.py": ""}), **asked)


def test_run_tests_reads_the_settings_and_passes_an_interrupt_on(root, home, monkeypatch):
    requests = []

    def interrupted(request):
        requests.append(request)
        events = [run_started(), ev.RunEnded(outcome="interrupted")]
        return [LaneRun(root, results_of(ev.Entry(n=0, t=0, event=event) for event in events))]

    monkeypatch.setattr(run, "run_on_docker", interrupted)
    write(home, {".comfy-test/settings.env": "COMFY_TEST_COMFYUI_REPO=/comfy\nCOMFY_TEST_PYTHON_VERSION=3.11"})
    monkeypatch.setenv("COMFY_TEST_NETWORK", "None")
    monkeypatch.setenv("COMFY_TEST_LIMIT", "boot=900, hook=5,")
    with pytest.raises(KeyboardInterrupt):
        comfy_test.run_tests(root)
    assert (requests[0].sources.comfyui_repo, requests[0].python) == ("/comfy", "3.11")
    assert (requests[0].options.offline, requests[0].limits) == (True, {"boot_seconds": 900, "hook_seconds": 5})
