"""One run of all the levels, with a hook, a peer pack, input files, variables and a secret."""

import json

import pytest
from PIL import Image

from tests.e2e.harness import commit_all, copy_of, docker_run

pytestmark = pytest.mark.slow

SECRET = "hunter2-5f0c9b"
CONFIG = """
[test]
levels = "all"
res = 480
custom = "tests/check.py"
ignore = [{{ code = "node-not-covered", node = "HouseUnused" }}]

[env_vars]
FROM_CONFIG = "config"

[node_packs]
Neighbour = "{peer}"
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("all-levels")
    pack, peer = copy_of("full-house", folder), copy_of("v3-entrypoint", folder)
    commit_all(peer)
    (pack / "comfy-test.toml").write_text(CONFIG.format(peer=peer.as_uri()))
    Image.new("RGB", (8, 8), (255, 0, 0)).save(pack / "docs/dot.png")
    shell = {"THE_SECRET": SECRET, "NOT_PASSED": "leaked"}
    return docker_run(pack, folder / "logs", "--env", "FROM_FLAG=flag", "--secret", "THE_SECRET", env=shell)


def test_every_level_ran_and_only_the_hook_failed(run):
    not_for_this_pack = dict.fromkeys(("registry", "upgrade", "pytest"), "skipped")
    others = {name: status for name, status in run.levels.items() if status != "passed"}

    assert len(run.levels) == 17
    assert others == {"custom": "failed", **not_for_this_pack}
    assert not [found for found in run.results["findings"] if found["level"] in not_for_this_pack]
    assert (run.exit_code, run.results["success"]) == (1, False)


def test_the_hook_gets_its_context(run):
    run.finding("hook-failed", "error", "and then it objected", "on purpose", file="tests/check.py")
    assert "the hook saw all that it expected" in run.terminal
    assert (run.folder / "from-the-hook.txt").read_text() == run.results["comfyui_version"]


def test_script_rules_only_warn(run):
    run.finding("global-write", "warning", file="web/house.js", line=3)
    assert json.loads((run.folder / "javascript.json").read_text())["namespaces"] == ["fullhouse"]


def test_a_finding_is_ignored_by_code_and_node(run):
    run.finding("node-not-covered", "note", node="HouseUnused", ignored=True)


def test_only_what_is_named_enters_the_lane_and_a_secret_never_leaves(run):
    log = (run.folder / "logs/variables.log").read_text()
    files = [path for path in run.folder.parent.rglob("*") if path.is_file()]

    assert {"FROM_FLAG is flag", "THE_SECRET is ***", "NOT_PASSED is None"} <= set(log.splitlines())
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
    assert SECRET not in run.stdout + run.terminal


def test_absent_inputs_get_stand_ins_and_the_run_says_so(run):
    run.finding("stand-in-input", "note", "portrait.jpg", "cutout.png", "voice.mp3", "clip.mp4")
    assert run.workflows["stand-ins"]["status"] == "pass"


def test_a_shipped_input_and_a_peer_packs_node_are_used(run):
    assert Image.open(run.folder / "outputs/shipped/3-1.png").getpixel((0, 0)) == (0, 255, 255)
    assert list(run.results["provenance"]["peer_packs"]) == ["Neighbour"]
    assert run.results["nodes"]["registered"] == ["HouseVariable", "HouseUnused"]


def test_a_node_that_no_workflow_uses_runs_in_a_generated_graph(run):
    assert set(run.results["nodes"]["ran"]) == {"HouseVariable", "HouseUnused"}


@pytest.mark.parametrize(
    ("name", "need"), [("needs-model", "the model some-vae.safetensors"), ("needs-pack", "SomebodyElsesLoader")]
)
def test_a_workflow_that_needs_what_is_absent_is_skipped(run, name, need):
    assert run.workflows[name]["status"] == "skipped"
    assert need in run.workflows[name]["error"]
