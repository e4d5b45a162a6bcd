"""A verdict and its pictures are about the file's own graph, and the self-check notices when they no longer are."""

import json
import shutil
import signal
import subprocess
import sys

import pytest
from PIL import Image

from comfy_test.host.launchers.self_check import last_frame, shows
from tests.e2e.harness import EXAMPLE, PACKS, ROOT, comfy_test, copy_of, docker_run

RESULTS = {"1-editor": (255, 128, 0), "4-api": (255, 0, 0), "5-api-from-a-subgraph": (255, 0, 255)}


@pytest.fixture(scope="module", params=["pinned", pytest.param("latest", marks=pytest.mark.slow)])
def run(request, tmp_path_factory):
    """On the frontend that this ComfyUI pins, and on the newest."""
    folder = tmp_path_factory.mktemp("frontend")
    pack = copy_of("frontend-faults", folder)
    shutil.copytree(PACKS / "blueprints/subgraphs", pack / "subgraphs")
    flags = ["--frontend-version", "latest"] if request.param == "latest" else []
    done = docker_run(pack, folder, "--comfyui-arg", "--preview-method none", *flags)
    assert done.exit_code == 1, done.terminal
    done.asked_for = request.param
    return done


@pytest.mark.parametrize("name", RESULTS)
def test_the_final_picture_and_the_video_show_the_result(run, name):
    assert run.workflows[name]["status"] == "pass", run.terminal
    assert not shows(Image.open(run.folder / f"screenshots/{name}.png"), RESULTS[name])
    assert shows(Image.open(run.folder / f"screenshots/{name}_executed.png"), RESULTS[name])
    assert shows(last_frame(run.folder / f"videos/{name}/driver.mp4"), RESULTS[name])


def test_a_workflow_that_cannot_be_loaded_fails(run):
    run.finding("workflow-load-failed", "error", workflow="2-no-bounding")
    run.finding("js-throws", "error", "length", file="web/faults.js", line=6, workflow="3-throws-on-load")
    assert [run.workflows[name]["status"] for name in ("2-no-bounding", "3-throws-on-load")] == ["fail", "fail"]


def test_a_script_that_throws_on_a_result_is_seen_in_an_api_workflow(run):
    run.finding("js-throws", "error", "join", file="web/faults.js", line=7, workflow="4-api")


def test_a_widget_that_follows_the_graphs_id_has_lost_no_value(run):
    assert run.workflows["0-knows-its-graph"]["status"] == "pass"
    assert "js-breaks-reload" not in [found["code"] for found in run.complaints]


def test_another_graph_is_never_run_in_a_workflows_name(run):
    assert run.workflows["6-swapped"]["status"] == "fail"
    assert "no longer holds the graph" in run.workflows["6-swapped"]["error"]
    assert not (run.folder / "outputs/6-swapped").exists()


def test_the_frontends_deprecations_are_warnings_and_the_packs_own_are_not(run):
    found = [each for each in run.complaints if each["code"] == "frontend-api-deprecated"]
    frontend = tuple(map(int, run.results["provenance"]["frontend_version"].split(".")[:2]))

    run.finding("frontend-api-deprecated", "warning", "setSizeForImage", file="web/deprecated.js", line=6)
    if frontend >= (1, 62):
        run.finding("frontend-api-deprecated", "warning", "patches app.graph", file="web/deprecated.js", line=4)
    assert not [each for each in found if "old menu" in each["message"] or each["file"] != "web/deprecated.js"]


def test_a_broken_blueprint_is_reported_and_a_sound_one_is_not(run):
    run.finding("workflow-unreadable", "error", "blueprint", file="subgraphs/undefined.json")
    run.finding("workflow-renamed-node", "warning", "NobodyHasThis", file="subgraphs/unknown-node.json")
    assert run.workflows["sound"]["status"] == "skipped"
    assert not [found for found in run.complaints if found["workflow"] == "sound"]


def test_the_frontend_and_the_arguments_reach_comfyui_and_the_lock(run):
    lock = json.loads((run.folder / "lock.json").read_text())
    chosen = lock["comfyui"]["frontend_version"] if run.asked_for == "latest" else None

    assert lock["images"]["inputs"]["frontend"] == chosen
    assert lock["settings"]["config"]["comfyui_args"] == ["--preview-method", "none"]


@pytest.fixture
def faulty_tool(tmp_path):
    """A copy of the tool in tmp_path whose page scripts hide every result, as a new frontend might."""
    for part in ("comfy_test", "images", "dockerfiles"):
        shutil.copytree(ROOT / part, tmp_path / part)
    shutil.copy(ROOT / "lanes.yaml", tmp_path)
    with (tmp_path / "comfy_test/sidecar/page/quiet.css").open("a") as css:
        css.write("canvas { opacity: 0.3; }\n")
    return [sys.executable, "-m", "comfy_test"]


def test_a_tool_that_no_longer_sees_results_passes_nothing(faulty_tool, tmp_path):
    run = docker_run(EXAMPLE, tmp_path / "logs", command=faulty_tool, cwd=tmp_path)

    assert (run.exit_code, run.results["verdict"], run.complaints) == (3, "broken", []), run.terminal
    assert "on frontend 1." in run.results["reason"] and "lacks its result" in run.results["reason"]
    assert "passed" not in run.levels.values()


@pytest.mark.slow
def test_a_save_under_watch_does_not_get_past_a_failed_self_check(faulty_tool, tmp_path):
    pack = shutil.copytree(EXAMPLE, tmp_path / "pack")
    command = [*faulty_tool, "docker", "run", pack, "--watch", "--json", "--logs", tmp_path / "logs"]
    verdicts = []
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:
        try:
            for name in ("second", "third"):
                next(line for line in watch.stderr if line.startswith("Watching"))
                verdicts += (each["verdict"] for each in json.loads(watch.stdout.readline()))
                shutil.copy(pack / "example_workflows/swirl.json", pack / f"example_workflows/{name}.json")
        finally:
            watch.send_signal(signal.SIGINT)

    assert verdicts == ["broken", "broken"]


def test_an_argument_that_comfyui_refuses_is_no_verdict_on_the_pack(tmp_path):
    run = docker_run(EXAMPLE, tmp_path, "--levels", "registration", "--comfyui-arg=--no-such-option")

    assert (run.exit_code, run.complaints) == (3, []), run.terminal
    assert "unrecognized arguments: --no-such-option" in run.results["reason"]


def test_a_frontend_that_does_not_exist_is_refused_with_its_neighbours():
    run = comfy_test("docker", "build", "--frontend-version", "1.32.99")

    assert run.exit_code == 2, run.terminal
    assert "There is no comfyui-frontend-package 1.32.99" in run.terminal and "choose 1.32." in run.terminal
