"""Dynamic combos and node replacements, which need a ComfyUI of 2026."""

import pytest
from PIL import Image

from comfy_test.host.launchers.self_check import shows
from tests.e2e.harness import copy_of, docker_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("v3")
    done = docker_run(copy_of("v3-features", folder), folder, "--levels", "execution,exercise")
    if tuple(map(int, done.results["comfyui_version"].split(".")[:2])) < (0, 22):
        pytest.skip("this ComfyUI is older than node replacements")
    return done


@pytest.mark.parametrize("name", ["old-editor", "old-api"])
def test_a_workflow_with_a_replaced_node_runs_with_the_mapped_values(run, name):
    assert run.workflows[name]["status"] == "pass", run.terminal
    assert shows(Image.open(run.folder / f"screenshots/{name}_executed.png"), (255, 0, 255))
    run.finding("workflow-renamed-node", "note", '"OldPaint" by "Paint"', workflow=name)


def test_a_replacement_by_a_node_that_does_not_exist_is_reported(run):
    run.finding("replacement-missing", "warning", "NeverWritten", node="Retired", file="__init__.py")


def test_each_option_of_a_dynamic_combo_is_run_and_its_inputs_are_varied(run):
    run.finding("node-raised", "warning", "KeyError", '`mode` = "misread"', node="Branches")
    run.finding("node-raised", "warning", "ZeroDivisionError", '`mode` = "divided"', "`mode.by` = 0", node="Branches")
    run.finding("node-not-exercised", "note", "1 variation")


def test_nothing_else_is_found(run):
    codes = sorted(found["code"] for found in run.complaints)

    assert codes == ["node-raised", "node-raised", "replacement-missing"]
