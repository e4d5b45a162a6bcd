import json
from pathlib import Path

import pytest

from tests.unit.host.features.sweep.scripted import ScriptedSite


@pytest.fixture
def launcher(monkeypatch):
    monkeypatch.setattr("comfy_test.host.launchers.docker.launcher.DockerLauncher", launcher := ScriptedSite())
    monkeypatch.setenv("COMFY_TEST_INSTALL_VIDEO", "off")
    monkeypatch.setenv("COMFY_TEST_TORCH_VERSION", "2.10.0")  # No index answers for `latest` here.
    return launcher


@pytest.fixture
def sweep(cli, launcher, tmp_path):
    def run(*arguments):
        launcher.ran.clear()
        done = cli("docker", "run", *arguments, "--logs", tmp_path / "logs", "--json")
        done.verdicts = [(lane["pack"], lane["verdict"]) for lane in json.loads(done.out or "[]")]
        done.folder = Path(done.err.rpartition("Output: ")[2].strip())
        return done

    return run
