import json
from typing import get_args

import pytest
from typer.testing import CliRunner

from comfy_test.cli.app import app
from comfy_test.errors import ConfigError
from comfy_test.host.settings.data import ROOT
from comfy_test.host.settings.lanes import shipped_lanes
from comfy_test.model.lane import Evidence


@pytest.fixture
def lanes(tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)

    def run(config, *flags):
        if config:
            (tmp_path / "comfy-test.toml").write_text(config)
        return CliRunner().invoke(app, ["lanes", str(tmp_path), *flags], catch_exceptions=False).stdout

    return run


def test_a_pack_with_no_config_gets_the_default_lane(lanes):
    plan = json.loads(lanes(None, "--json"))
    assert (plan["schema"], plan["matrix"], plan["not_run"], plan["publish"]) == (1, {"lane": ["linux-cpu"]}, {}, True)


def test_a_listed_lane_that_cannot_run_is_named_and_left_out_of_the_matrix(lanes):
    config = '[test.lanes]\nlanes = ["macos-desktop", "slim"]'
    plan = json.loads(lanes(config, "--json"))
    assert (plan["matrix"]["lane"], list(plan["not_run"])) == (["linux-cpu-slim"], ["macos-desktop"])
    assert [line.split()[0] for line in lanes(config).splitlines() if "NOT RUN" in line] == ["macos-desktop"]


def test_a_cuda_lane_is_in_the_matrix_only_with_a_runner_for_it(lanes):
    config = "[test.platforms]\nlinux_gpu = true"
    without, with_one = (json.loads(lanes(config, "--json", *flags)) for flags in ([], ["--with-cuda"]))
    hosted = ["windows-cpu", "windows-portable-cpu", "macos-cpu"]
    assert (without["matrix"]["lane"], without["cuda"]) == (["linux-cpu", *hosted], [])
    assert [without["runners"][lane] for lane in hosted] == [["windows-latest"], ["windows-latest"], ["macos-latest"]]
    assert "cuda-runner" in without["not_run"]["linux-cuda"]
    assert (with_one["matrix"]["lane"], with_one["cuda"]) == (["linux-cpu", "linux-cuda", *hosted], ["linux-cuda"])


@pytest.mark.parametrize(("config", "flags"), [("[test.lanes]\nlanes = []", []), (None, ["--lane", "windows_gpu"])])
def test_check_refuses_a_matrix_that_would_test_nothing(lanes, config, flags):
    with pytest.raises(ConfigError, match="nothing would be tested"):
        lanes(config, "--check", *flags)


@pytest.mark.parametrize(
    ("table", "level"), [("", "execution_light"), ('[test.workflows]\ncpu = "all"', "execution")], ids=["none", "cpu"]
)
def test_a_cpu_list_has_ci_execute_and_keeps_the_hook(lanes, table, level):
    plan = json.loads(lanes(f'[test]\nlevels = ["execution-light"]\ncustom = "a.py"\n{table}', "--json"))
    assert plan["levels"] == ["install", "registration", level, "custom"]


def test_the_command_and_the_docs_give_each_lanes_evidence(lanes):
    rows = [line.split(" | ") for line in (ROOT / "docs/lanes.md").read_text().splitlines() if line.startswith("| `")]
    shown = lanes(None).partition("EVIDENCE")[2]

    for lane in shipped_lanes():
        [row] = (row for row in rows if f"`{lane.id}`" in row[0])
        assert lane.ways and f"\n{lane.id} " in shown
        for way in lane.ways:
            assert f"`{way.command}`" in row[1 + get_args(Evidence).index(way.evidence)], lane.id
