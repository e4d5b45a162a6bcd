"""Packs that are sound alone, installed together."""

import json

import pytest

from tests.e2e.harness import EXAMPLE, comfy_test, copy_of, docker_run, wheel, write

pytestmark = pytest.mark.slow

NODE = """
class {name}:
    RETURN_TYPES, FUNCTION = ("INT",), "run"
    INPUT_TYPES = classmethod(lambda _: {{"required": {{}}}})

    def run(self):
        return ({result},)

NODE_CLASS_MAPPINGS = {{"{name}": {name}}}
"""
CHAINS = """
import comfy.utils
earlier = comfy.utils.set_progress_bar_enabled
comfy.utils.set_progress_bar_enabled = lambda *given: earlier(*given)
"""


def pack(folder, result, head="", **files):
    name = folder.name.title()
    return write(folder, {"__init__.py": head + NODE.format(name=name, result=result), "requirements.txt": "", **files})


def beside(own, *neighbours, **options):
    flags = [word for neighbour in neighbours for word in ("--with", neighbour)]
    run = docker_run(own, own.parent / "logs", "--levels", "registration", *flags, **options)
    run.together = [found for found in run.complaints if found["level"] == "neighbours"]
    return run


def test_each_thing_that_two_packs_both_claim_is_one_finding(tmp_path):
    run = beside(copy_of("neighbour-one", tmp_path), copy_of("neighbour-two", tmp_path))

    assert (run.exit_code, run.levels["registration"], len(run.together)) == (1, "passed", 5), run.terminal
    both = ("neighbour-one", "neighbour-two")
    run.finding("duplicate-node-id", "error", *both, node="Both")
    run.finding("route-collision", "error", *both, "GET /presets/{one}", file="__init__.py")
    run.finding("duplicate-extension-name", "error", *both, "Example.Presets", file="web/one.js")
    run.finding("core-monkey-patch", "warning", *both, "undoes the other's patch")
    lost = ["the node Two of neighbour-two fails", "if neighbour-one loads first", "if neighbour-two loads first"]
    run.finding("sys-path-shadowing", "error", "shared_name", *lost)


def test_packs_that_get_on_have_no_finding_and_one_that_fails_alone_is_not_the_packs_fault(tmp_path):
    own, polite = pack(tmp_path / "own", "1", CHAINS), pack(tmp_path / "polite", "2", CHAINS)

    run = beside(own, polite, EXAMPLE, pack(tmp_path / "broken", "3", "import absent_module\n"), own)

    assert (run.exit_code, run.levels["neighbours"]) == (0, "passed"), run.terminal
    assert [found["code"] for found in run.together] == ["neighbour-failed"]
    run.finding("config-no-effect", "note", "own")
    assert run.results["provenance"]["package_changes"] == []


@pytest.mark.parametrize(("result", "severity"), [("numpy.__version__.index('2.2.')", "error"), ("1", "warning")])
def test_a_numpy_that_the_neighbour_cannot_use(tmp_path, result, severity):
    old = pack(tmp_path / "old", result, "import numpy\n", **{"requirements.txt": "numpy>=2.2,<2.3\n"})

    run = beside(pack(tmp_path / "new", "1", **{"requirements.txt": "numpy>=2.3\n"}), old)

    harm = ["the node Old of old fails"] * (severity == "error")
    run.finding("numpy-upgraded", severity, "numpy 2.2.", "old's `numpy>=2.2,<2.3`", *harm)
    run.finding("requirements-conflict", "warning", "Installing old after new", "new's `numpy>=2.3`")


def test_a_workflow_that_a_neighbours_package_breaks_and_a_replay_of_that(tmp_path):
    for version, name in (("1.0", "old"), ("2.0", "new")):
        wheel(tmp_path / "wheels", "comfy-test-common", version, {"common.py": f"{name} = 1\n"})
    graph = {
        "1": {"class_type": "Own", "inputs": {}},
        "2": {"class_type": "PreviewAny", "inputs": {"source": ["1", 0]}},
    }
    files = {"requirements.txt": "comfy-test-common\n", "workflows/uses.json": json.dumps(graph)}
    own = pack(tmp_path / "own", "common.new", "import common\n", **files)
    other = pack(tmp_path / "other", "1", **{"requirements.txt": "comfy-test-common<2\n"})
    wheels = {"COMFY_LOCAL_WHEELS": tmp_path / "wheels"}

    run = beside(own, other, env=wheels)
    again = comfy_test("rerun", run.folder, "--json", "--logs", tmp_path / "again", env=wheels)

    for each in (run, again):
        each.finding("requirements-conflict", "error", "comfy-test-common", "the workflow workflows/uses.json of own")
