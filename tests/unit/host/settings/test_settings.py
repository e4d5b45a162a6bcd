import os
import subprocess
import sys
from pathlib import Path

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.settings import env as settings
from comfy_test.host.settings.sources import Sources, credentials_in, without_credentials
from tests.unit.host.samples import SAVED, write


def load(home, content):
    write(home, {".comfy-test/settings.env": content})
    settings.load_settings_file()


@pytest.mark.parametrize("saved", SAVED)
def test_the_file_however_it_was_saved(home, saved):
    text = "COMFY_TEST_LOGS_DIR=/мои логи/$x\n# why\nexport comfy_test_verbose = 'Yes'  # too\nCOMFY_TEST_CUDA=\n"
    load(home, SAVED[saved](text))
    assert settings.default_logs_folder() == Path("/мои логи/$x")
    assert (settings.is_on("VERBOSE"), settings.is_on("CUDA")) == (True, None)


def test_the_environment_wins_and_then_the_last_line(home, monkeypatch):
    monkeypatch.setenv("COMFY_TEST_VERBOSE", "0")
    load(home, "COMFY_TEST_VERBOSE=1\nCOMFY_TEST_PROXY=first\nCOMFY_TEST_PROXY=last")
    assert (settings.is_on("VERBOSE"), settings.value_of("PROXY")) == (False, "last")


@pytest.mark.parametrize("value", ["C:\\temp\\new", "'C:\\temp\\new'"])
def test_a_windows_path_keeps_its_backslashes(home, value):
    load(home, f"COMFY_TEST_LOGS_DIR={value}")
    assert settings.value_of("LOGS_DIR") == "C:\\temp\\new"


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ('A=1\n\nCOMFY_TEST_LOGS_DIR="C:\\temp\\new"', "line 3: between double quotes"),
        ("A=1\nCOMFY_TEST_LOGS_DIR: /logs", "line 2, is not KEY=VALUE"),
        ("COMFY_TEST_VERBOSE", "line 1, is not KEY=VALUE"),
        ("set COMFY_TEST_VERBOSE=1", "line 1, is not KEY=VALUE"),
        ("A=1".encode("utf-16-le"), "line 1, is not KEY=VALUE"),
        ("A=1".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_line_that_would_be_misread_is_refused(home, content, says):
    with pytest.raises(ConfigError, match=says):
        load(home, content)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, variables are Unicode in any locale")
def test_a_value_that_the_locale_cannot_hold_is_refused(home):
    write(home, {".comfy-test/settings.env": "COMFY_TEST_LOGS_DIR=/données"})
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    done = subprocess.run([sys.executable, "-m", "comfy_test", "paths"], env=ascii_only, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith("line 1, has a character that this locale lacks. Set PYTHONUTF8=1.\n")


def test_folders_follow_the_docker_root(home, monkeypatch):
    assert settings.default_logs_folder() == home / ".comfy-test/docker/logs"
    monkeypatch.setenv("COMFY_TEST_DOCKER_ROOT", "~/d")
    assert (settings.default_logs_folder(), settings.workspaces_folder()) == (home / "d/logs", home / "d/workspaces")


def test_sources_from_variables(home, monkeypatch):
    monkeypatch.setenv("COMFY_TEST_TORCH_INDEX", "package-index")
    monkeypatch.setenv("COMFY_TEST_CA_BUNDLE", "~/ca.pem")
    with pytest.raises(ConfigError, match=r"--ca-bundle .* is not a file"):
        Sources.from_variables()
    write(home, {"ca.pem": ""})
    assert Sources.from_variables() == Sources(torch_index="package-index", ca_bundle=home / "ca.pem")


def test_credentials_in_urls():
    text = "see https://me:p@ss@a.invalid/x@y and http://b.invalid/"
    assert credentials_in(text) == ["me:p@ss"]
    assert without_credentials(text) == "see https://a.invalid/x@y and http://b.invalid/"
