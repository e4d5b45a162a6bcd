"""Packs that look faulty and are not. With --strict, a warning would fail them too."""

import pytest

from tests.e2e.harness import bundle, copy_of, docker_run

pytestmark = pytest.mark.slow

WITH_WORKFLOWS = [
    "emoji-in-source",
    "optional-dep-notice",
    "virtual-nodes",
    "wildcard-types",
    "always-rerun-output",
    "extra-widget-values",
    "links-at-queue-time",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("look-alikes")
    return docker_run(bundle(folder / "healthy", WITH_WORKFLOWS), folder, "--strict")


def test_they_raise_no_alarm(run):
    assert (run.exit_code, run.complaints) == (0, [])
    assert set(run.levels.values()) == {"passed"}
    assert run.results["nodes"]["ran"] == run.results["nodes"]["registered"]


@pytest.mark.parametrize("kind", WITH_WORKFLOWS)
def test_each_workflow_really_ran(run, kind):
    assert run.workflows[kind]["status"] == "pass"


def test_a_pack_that_registers_by_entrypoint(tmp_path):
    run = docker_run(copy_of("v3-entrypoint", tmp_path), tmp_path, "--strict", "--level", "execution_light")

    assert (run.exit_code, run.complaints) == (0, [])
    assert run.results["nodes"] == {"registered": ["Modern"], "ran": ["Modern"]}


def test_a_pack_of_scripts_alone(tmp_path):
    run = docker_run(copy_of("frontend-only-pack", tmp_path), tmp_path, "--strict")

    assert (run.exit_code, run.complaints) == (0, [])
    assert (run.levels["static_capture"], run.levels["execution"]) == ("passed", "skipped")
    assert "the pack has no node" in run.terminal
