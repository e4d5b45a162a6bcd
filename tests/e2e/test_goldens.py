"""Goldens are stored, the pack changes, and a run and its replay say how."""

import json
import shutil
from types import SimpleNamespace

import pytest
from PIL import Image

from tests.e2e.harness import comfy_test, docker_run, write

pytestmark = pytest.mark.slow
NODES = """
import os

import torch

CHANGED = {changed}


class Paints:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {{"required": {{"change": ("STRING", {{}})}}}}

    def run(self, change):
        change = change if CHANGED or change == "raises" else None
        if change == "raises":
            raise ValueError("no paint")
        side = 192 if change == "size" else 256
        ramp = torch.linspace(20, 220, side).round()
        levels = torch.stack([*torch.meshgrid(ramp, ramp, indexing="ij"), torch.full((side, side), 90.0)], -1)
        levels += {{"rounding": 1, "tint": 3}}.get(change, 0)
        if change == "spot":
            levels[100:106, 60:66] += 30
        return ((levels[None] + 0.5) / 255,)


class Says:
    RETURN_TYPES = ()
    OUTPUT_NODE = True
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {{"required": {{"change": ("STRING", {{}})}}}}

    def run(self, change):
        colour = "red" if CHANGED and change == "words" else "blue"
        return {{"ui": {{"text": [f"Key {{os.environ['PAINT_KEY']}}\\nThe sky is {{colour}}.\\n"]}}}}


NODE_CLASS_MAPPINGS = {{"Paints": Paints, "Says": Says}}
"""
SECRET = "hunter2-hunter2"
FLAGS = ("--secret", "PAINT_KEY")
ENV = {"PAINT_KEY": SECRET}


def workflow(*changes):
    graph = {"9": {"class_type": "Says", "inputs": {"change": "words" if "spot" in changes else "none"}}}
    for number, change in enumerate(changes):
        maker = str(2 * number + 1)
        graph[maker] = {"class_type": "Paints", "inputs": {"change": change}}
        graph[str(2 * number + 2)] = {"class_type": "PreviewImage", "inputs": {"images": [maker, 0]}}
    return json.dumps(graph)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("goldens")
    files = {
        "__init__.py": NODES.format(changed=False),
        "pyproject.toml": '[project]\nname = "paints"\n',
        ".comfyignore": "tests/\n",
        "comfy-test.toml": "[test.goldens.workflows]\nlenient = { tolerance = 4 }\n",
        "workflows/steady.json": workflow("rounding"),
        "workflows/lenient.json": workflow("tint"),
        "workflows/changes.json": workflow("spot", "tint", "size"),
        "workflows/raises.json": workflow("raises"),
    }
    pack, logs = write(folder / "Paints", files), folder / "logs"
    update = docker_run(pack, logs, "--update-goldens", "--levels", "execution_light", *FLAGS, env=ENV)
    stored = shutil.copytree(pack / "tests/goldens/cpu", folder / "stored")

    text = pack / "tests/goldens/cpu/steady/Says-9-1.txt"
    text.write_bytes(b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n"))
    write(pack, {"__init__.py": NODES.format(changed=True), "workflows/raises.json": workflow("none")})
    later = docker_run(pack, logs, "--install-as", "registry", "--levels", "execution", *FLAGS, env=ENV)
    shutil.rmtree(pack)
    again = comfy_test("rerun", later.folder, "--json", "--logs", logs, *FLAGS, env=ENV)
    return SimpleNamespace(update=update, stored=stored, later=later, again=again)


def test_goldens_come_from_the_workflows_that_passed(runs):
    assert runs.update.exit_code == 1
    assert sorted(folder.name for folder in runs.stored.iterdir()) == ["changes", "lenient", "steady"]
    assert "cpu/steady: wrote PreviewImage-2-1.png, Says-9-1.txt, goldens.json" in runs.update.terminal
    assert "cpu/raises: left as it was; the workflow had an error" in runs.update.terminal


def test_a_golden_holds_neither_a_workflow_nor_a_secret(runs):
    with (
        Image.open(runs.update.folder / "outputs/steady/2-1.png") as output,
        Image.open(runs.stored / "steady/PreviewImage-2-1.png") as golden,
    ):
        assert ("prompt" in output.info, golden.info) == (True, {})
        assert golden.tobytes() == output.tobytes()
    assert (runs.stored / "steady/Says-9-1.txt").read_text() == "Key ***\nThe sky is blue.\n"
    assert SECRET not in (runs.later.folder / "index.html").read_text()


def test_a_change_fails_its_workflow_and_rounding_does_not(runs):
    statuses = {name: each["status"] for name, each in runs.later.workflows.items()}
    amounts = {name: [golden["amount"] for golden in each["goldens"]] for name, each in runs.later.workflows.items()}

    assert runs.later.exit_code == 1
    assert statuses == {"changes": "fail", "lenient": "pass", "raises": "pass", "steady": "pass"}
    assert (amounts["steady"], amounts["lenient"]) == ([1, None], [3, None])


def test_each_change_is_named(runs):
    run = runs.later
    run.finding("golden-differs", "error", "PreviewImage (node 2) output 1", "by 16.9 levels", workflow="changes")
    run.finding("golden-differs", "error", "(node 4)", "by 3 levels", "100% of its pixels")
    run.finding("golden-resized", "error", "(node 6)", "is 192×192, and its golden is 256×256")
    run.finding("golden-differs", "error", "line 2", "+The sky is red.", node="Says")
    assert [(found["code"], found["workflow"]) for found in run.complaints[4:]] == [("golden-missing", "raises")] * 2
    assert 'src="outputs/changes/PreviewImage-2-1.difference.png"' in (run.folder / "index.html").read_text()


def test_a_replay_compares_with_the_goldens_of_its_run(runs):
    assert runs.again.complaints == runs.later.complaints
    assert runs.again.results["replay"]["not_reproduced"] == []
