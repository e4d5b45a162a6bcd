import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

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


def test_the_help_groups_options_with_the_common_ones_first(cli):
    text = cli("docker", "run", "--help").out

    assert re.findall(r"^(\w.*):$", text, re.M)[:3] == ["Arguments", "Common options", "Options of this command"]
    assert text.index("--lane") < text.index("--watch") < text.index("Sources:") < text.index("--base-image")
    assert not re.search(r"<list|<str>|x>=", text)


def test_the_shell_completes_commands_and_flags():
    def completions(line):
        shell = {"_COMFY_TEST_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return subprocess.check_output([sys.executable, "-m", "comfy_test"], env=os.environ | shell, text=True).split()

    assert completions("comfy-test doc") == ["doctor", "docker"]
    assert completions("comfy-test docker run --wat") == ["--watch"]


@pytest.mark.parametrize("group", [[], ["docker"], ["k8s"], ["scenario"]])
def test_no_description_in_a_list_of_commands_is_cut_off(cli, group):
    assert "..." not in cli(*group, "--help").out.split("Commands:")[1]
