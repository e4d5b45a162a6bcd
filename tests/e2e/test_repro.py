"""`comfy-test repro`, on a picture, an error report and a freeze from a user."""

import json

import pytest
from PIL import Image, PngImagePlugin

from tests.e2e.harness import comfy_test, copy_of, docker_run, write

pytestmark = pytest.mark.slow

REPORT = "- **Node Type:** RelTone\n- **Exception Type:** ValueError\n- **Exception Message:** gamma must not be 0\n"


def picture_of(file, gamma):
    tone = {"image": ["3", 0], "brightness": 1.0, "gamma": gamma, "contrast": 1.0}
    graph = {
        "1": {"class_type": "LoadImage", "inputs": {"image": "my holiday.png"}},
        "2": {"class_type": "ImageInvert", "inputs": {"image": ["1", 0]}},
        "3": {"class_type": "RelGrown", "inputs": {"image": ["2", 0], "amount": 1.0}},
        "4": {"class_type": "RelTone", "inputs": tone},
        "5": {"class_type": "ImageInvert", "inputs": {"image": ["4", 0]}},
        "6": {"class_type": "PreviewImage", "inputs": {"images": ["5", 0]}},
        "7": {"class_type": "PreviewImage", "inputs": {"images": ["2", 0]}},
    }
    (text := PngImagePlugin.PngInfo()).add_text("prompt", json.dumps(graph))
    Image.new("RGB", (8, 8)).save(file, pnginfo=text)
    return file


def test_a_fault_is_reproduced_and_becomes_a_test(tmp_path):
    pack, test = copy_of("release-two", tmp_path), tmp_path / "release-two/example_workflows/tests/issue.json"
    freeze = "einops==0.7.0\r\ntqdm==999.0\r\npywin32==306\r\n".encode("utf-16")
    write(tmp_path, {"error.txt": REPORT + "- **OS:** nt\n", "freeze.txt": freeze})
    flags = ["--report", tmp_path / "error.txt", "--freeze", tmp_path / "freeze.txt", "--save", test]
    run = comfy_test(
        "repro", picture_of(tmp_path / "bug.png", 0.0), "--pack", pack, *flags, "--json", "--logs", tmp_path
    )

    assert (run.exit_code, "\nREPRODUCED\n" in run.terminal) == (1, True), run.terminal
    assert run.results["provenance"]["packages"]["einops"] == "0.7.0"
    assert all(words in run.terminal for words in ("the user has 999.0", "pywin32", "on Windows"))
    kinds = {node["class_type"] for node in json.loads(test.read_text()).values()}
    assert kinds == {"EmptyImage", "RelTone", "PreviewAny"}
    again = docker_run(pack, tmp_path, "--levels", "execution_light", "--workflow", "issue")
    again.finding("node-raised", "error", "gamma must not be 0", workflow="issue")


def test_a_workflow_that_passes_is_not_reproduced(tmp_path):
    write(tmp_path, {"error.txt": REPORT + "- **ComfyUI Version:** 0.0.404\n"})
    flags = ["--pack", copy_of("release-two", tmp_path), "--report", tmp_path / "error.txt", "--logs", tmp_path]
    run = comfy_test("repro", picture_of(tmp_path / "bug.png", 1.0), *flags)

    assert (run.exit_code, "\nNOT REPRODUCED\n" in run.stdout) == (0, True), run.stdout + run.terminal
    assert "The user has ComfyUI 0.0.404" in run.stdout
