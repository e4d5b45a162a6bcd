"""--repeat on the real server: both faults, their look-alikes, and a node that fails only the third time."""

import hashlib
import json

import pytest
from PIL import Image

from tests.e2e.harness import bundle, docker_run

pytestmark = pytest.mark.slow
KINDS = ["cache-fills-once", "fails-when-repeated", "memory-leak", "non-deterministic", "random-on-purpose"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repeat")
    return docker_run(bundle(folder / "seeded", KINDS), folder, "--repeat", 3, "--levels", "execution")


def test_only_the_faults_are_complained_of(run):
    assert sorted((found["workflow"], found["code"], found["node"]) for found in run.complaints) == [
        ("fails-when-repeated", "node-raised", "UsesUp"),
        ("memory-leak", "memory-leak", "Remembers"),
        ("memory-leak-elsewhere", "memory-leak", "Stashes"),
        ("non-deterministic", "non-deterministic", "Grain"),
    ]
    assert [name for name, workflow in run.workflows.items() if workflow["status"] != "pass"] == ["fails-when-repeated"]
    assert {workflow["runs"] for workflow in run.workflows.values()} == {3}


def test_a_node_that_draws_from_the_global_generator_is_named(run):
    run.finding("non-deterministic", "warning", "Grain (node 2)", "`seed`", file="non_deterministic/__init__.py")


def test_a_leak_is_told_with_its_growth_per_run(run):
    run.finding("memory-leak", "warning", "32.0 MiB more per run", "`HISTORY`", file="memory_leak/__init__.py")
    unheld = run.finding("memory-leak", "warning", node="Stashes")

    assert float(unheld["message"].split()[3]) == pytest.approx(16, abs=3)


def test_a_failure_in_a_later_run_fails_the_workflow(run):
    assert run.exit_code == 1
    assert run.workflows["fails-when-repeated"]["error"].startswith("In run 3 of 3: UsesUp (node 2) raised")


def test_only_the_first_run_is_filmed_and_kept(run):
    events = [json.loads(line)["event"] for line in (run.folder / "events.jsonl").read_text().splitlines()]
    [output] = run.workflows["non-deterministic"]["outputs"]
    with Image.open(run.folder / output["file"]) as kept:
        digest = hashlib.sha256(f"{kept.mode} {kept.size}".encode() + kept.tobytes()).hexdigest()

    assert digest == output["sha256"]
    assert [event["type"] for event in events].count("recorded") == len(run.workflows)
    assert [event["node"] for event in events if event["type"] == "node_started"].count("Grain") == 1
