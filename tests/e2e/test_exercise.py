"""Packs with no workflow, on the real server and frontend."""

import json
import shutil

import pytest

from tests.e2e.harness import PACKS, bundle, comfy_test, copy_of, docker_run, write

LOOK_ALIKES = ["wildcard-types", "always-rerun-output", "optional-dep-notice", "emoji-in-source", "extra-widget-values"]
# This cache keeps the outputs of earlier graphs, as a recent ComfyUI's default one does on a very large machine.
QUICK = '[test]\ncomfyui_args = ["--cache-lru=1000"]\n[test.exercise]\nnode_seconds = 18\n'


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    return docker_run(write(copy_of("only-by-exercise", folder), {"comfy-test.toml": QUICK}), folder / "logs")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    pack = bundle(folder / "sound", ["sound-under-exercise", *LOOK_ALIKES])
    shutil.rmtree(pack / "workflows", ignore_errors=True)
    flags = ["--save-workflows", pack / "workflows", "--secret", "WORD", "--env", "PLAIN=kept"]
    write(pack, {"workflows/Cooks.json": json.dumps({"1": {"class_type": "PreviewAny", "inputs": {"source": 1}}})})
    run = docker_run(pack, folder / "logs", "--levels", "exercise", *flags, env={"WORD": "open sesame"})
    run.pack = pack
    return run


@pytest.mark.parametrize(
    ("node", "code", "severity", "words"),
    [
        ("OneAtATime", "node-raised", "warning", ["on a batch of 2", "The same goes for SameCause"]),
        ("MayMeasure", "node-raised", "warning", ["with `reference` linked, on a batch of 2"]),
        ("Stretch", "nan-output", "error", ["on a black picture"]),
        ("LeftEdge", "node-raised", "warning", ["on an empty mask"]),
        ("Share", "node-raised", "warning", ["`parts` = 0", "ZeroDivisionError"]),
        ("Draw", "node-raised", "warning", [str(2**50)]),
        ("Choose", "node-raised", "warning", ['"forgotten"']),
        ("Spell", "node-raised", "warning", ["UnicodeEncodeError"]),
        ("NeedsItsOption", "node-raised", "warning", ["without `mask`"]),
        ("CountsNodes", "node-raised", "warning", ["posted to the API"]),
        ("CountsNodes", "node-raised", "warning", ["in a subgraph"]),
        ("OldPatch", "node-raised", "warning", ["takes 2 positional arguments", "the usual files of the family"]),
        ("Walks", "node-hangs", "warning", ["`step` = 0"]),
        ("Collects", "node-deadlocks", "error", ["`LOCK`", "`flush` = true"]),
        ("SlowWhenLarge", "mutated-input", "error", ["`in_place` = true"]),
        ("Crashes", "native-crash", "error", ["SIGSEGV", "`unsafe` = true"]),
        ("StaleLoader", "is-changed-stale", "warning", ["`file`"]),
        ("Forgetful", "js-breaks-reload", "error", ["`amount` 2 -> 1"]),
        ("Unremovable", "js-throws", "error", ["is removed", "web/handled.js"]),
    ],
)
def test_each_fault_is_found_with_a_workflow_that_holds_its_node(faulty, node, code, severity, words):
    found = faulty.finding(code, severity, *words, node=node, level="exercise")

    assert f'"{node}"' in (faulty.folder / found["example"]).read_text()
    assert found["example"] in (faulty.folder / "index.html").read_text()


def test_a_busy_hang_is_placed_at_its_loop_wherever_the_stack_was_taken(faulty):
    found = faulty.finding("node-hangs", "warning", "It is in Walks()")

    lines = (PACKS / "only-by-exercise" / found["file"]).read_text().splitlines()
    assert lines[found["line"] - 1].strip() == "while place < 10:"


def test_the_level_adds_itself_and_gives_one_finding_for_each_cause(faulty):
    assert (faulty.exit_code, faulty.levels["exercise"], len(faulty.complaints)) == (1, "failed", 19), faulty.terminal
    assert set(faulty.results["nodes"]["registered"]) - set(faulty.results["nodes"]["ran"]) == {"Unfed"}
    faulty.finding("node-not-exercised", "note", "Unfed needs a NOBODY_MAKES_THIS")


def test_a_fault_is_not_lost_when_its_control_on_larger_images_is_slow(tmp_path):
    config = "[test.exercise]\nnode_seconds = 6\n"
    pack = write(copy_of("slow-on-large-images", tmp_path), {"comfy-test.toml": config})

    run = docker_run(pack, tmp_path / "logs", "--levels", "exercise")

    assert [(each["code"], each["node"]) for each in run.complaints] == [("nan-output", "AlwaysNan")], run.terminal
    note = run.finding("node-not-exercised", "note", "`on` = true", "the time ran out", node="NeverEndsWhenLarge")
    assert "NaN" in note["detail"]
    assert "NanOnlyWhenSmall" not in json.dumps(run.results["findings"])


def test_a_fault_is_not_lost_when_its_control_with_plain_words_is_slow(tmp_path):
    config = "[test.exercise]\nnode_seconds = 6\n"
    pack = write(copy_of("slow-on-plain-words", tmp_path), {"comfy-test.toml": config})

    run = docker_run(pack, tmp_path / "logs", "--levels", "exercise")

    assert [(each["code"], each["node"]) for each in run.complaints] == [("node-raised", "SlowOnWords")], run.terminal
    note = run.finding("node-not-exercised", "note", "the time ran out", node="NeverEndsOnWords")
    assert "UnicodeEncodeError" in note["detail"]


def test_look_alikes_and_clear_refusals_are_no_findings(sound):
    assert (sound.exit_code, sound.complaints) == (0, []), sound.terminal
    idle = {each["node"]: each["obstacle"] for each in sound.results["exercised"] if each["obstacle"]}
    assert {node: obstacle.partition(":")[0] for node, obstacle in idle.items()} == {
        "FedByScript": "needs the inputs that its script adds",
        "GrabsTheScreen": "needs a display",
    }


def test_nodes_run_with_no_network_and_no_secret(sound):
    seen = {line for line in (sound.folder / "server.log").read_text().splitlines() if line.startswith("Looks sees")}

    assert seen == {"Looks sees ['lo'] None kept"}


def test_the_saved_graphs_leave_the_authors_own_file_alone(sound):
    assert "Left as they were: Cooks.json" in sound.terminal
    assert "Cooks" not in (sound.pack / "workflows/Cooks.json").read_text()
    assert "PreviewImage" in (sound.pack / "workflows/RefusesBatches.json").read_text()
    assert "CheckpointLoaderSimple" in (sound.pack / "workflows/Samples.json").read_text()


@pytest.mark.slow
def test_the_saved_graphs_are_a_suite_that_passes(sound, tmp_path):
    run = docker_run(sound.pack, tmp_path, "--levels", "execution_light")

    assert (run.exit_code, run.complaints) == (0, []), run.terminal
    assert {flow["status"] for flow in run.workflows.values()} == {"pass"}
    assert run.workflows["Samples"]["stand_ins"]["models"][0]["kind"] == "SD 1.5"


@pytest.mark.slow
def test_a_findings_workflow_fails_on_a_comfyui_with_only_the_pack(faulty, tmp_path):
    pack = shutil.copytree(PACKS / "only-by-exercise", tmp_path / "only-by-exercise")
    names = ["OneAtATime", "Stretch", "LeftEdge", "Share", "Draw", "Choose", "Spell", "NeedsItsOption"]
    write(pack, {f"workflows/{name}.json": (faulty.folder / f"exercise/{name}.json").read_bytes() for name in names})

    run = docker_run(pack, tmp_path / "logs", "--levels", "execution_light")

    assert {name: flow["status"] for name, flow in run.workflows.items()} == dict.fromkeys(names, "fail")


@pytest.mark.slow
def test_a_replay_adds_the_level_again_and_finds_the_same(faulty, tmp_path):
    again = comfy_test("rerun", faulty.folder, "--json", "--logs", tmp_path)

    assert again.results["replay"]["not_reproduced"] == [], again.terminal
    assert [(f["code"], f["node"]) for f in again.complaints] == [(f["code"], f["node"]) for f in faulty.complaints]


def test_a_pack_that_changes_what_core_nodes_give_fails_as_it_loads(tmp_path):
    run = docker_run(copy_of("core-output-changed", tmp_path), tmp_path / "logs", "--levels", "registration")

    assert run.exit_code == 1, run.terminal
    run.finding("core-monkey-patch", "error", "ImageScale (bilinear)", "now differs", level="registration")
