from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from comfy_test.cli.app import app
from tests.unit.host.samples import write


def test_version(cli):
    assert vars(cli("--version")) == {"code": 0, "out": f"comfy-test {version('comfy-test')}\n", "err": ""}


def test_paths_follow_the_settings(cli, home):
    write(home, {".comfy-test/settings.env": "COMFY_TEST_LOGS_DIR=~/my logs"})
    assert cli("paths").out == f"Logs:       {home / 'my logs'}\nWorkspaces: {home / '.comfy-test/docker/workspaces'}\n"


def test_a_wrong_settings_file_is_wrong_usage(cli, home):
    write(home, {".comfy-test/settings.env": "LOGS_DIR: /logs"})
    done = cli("paths")
    assert (done.code, "settings.env, line 1, is not KEY=VALUE" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("command", "instead"),
    [
        ("vm gpu attach", "comfy-test docker run"),
        ("sandbox status --help", "comfy-test docker run"),
        ("settings", "settings.env"),
        ("paths --set", "COMFY_TEST_LOGS_DIR"),
        ("docker build --nvidia-exe a.exe", "needs no installer"),
    ],
)
def test_what_is_not_provided_says_what_to_use(cli, command, instead):
    done = cli(*command.split())
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert "is not provided" in done.err
    assert instead in done.err


def test_local_utils_is_not_provided(cli, pack, monkeypatch):
    monkeypatch.setenv("COMFY_TEST_LOCAL_UTILS", "utils")
    done = cli("docker", "run", pack)
    assert (done.code, "COMFY_LOCAL_WHEELS" in done.err) == (2, True)


def test_the_quick_list_of_commands_is_the_real_one(cli):
    assert cli("--help").out == CliRunner().invoke(app, ["--help"], prog_name="comfy-test", terminal_width=78).output


@pytest.mark.parametrize("group", [[], ["docker"], ["k8s"], ["scenario"]])
def test_no_description_in_a_list_of_commands_is_cut_off(cli, group):
    assert "..." not in cli(*group, "--help").out.split("Commands:")[1]
