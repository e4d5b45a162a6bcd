"""Healthy packs that look faulty, and faulty packs that look healthy."""

import json

import pytest

from tests.e2e.harness import copy_of, docker_run, write

EMPTY = {"class_type": "EmptyImage", "inputs": {"width": 32, "height": 32, "batch_size": 1, "color": 255}}
PHOTO = {"class_type": "LoadImage", "inputs": {"image": "portrait.jpg"}}
NODE = """
class Plain:
    RETURN_TYPES, FUNCTION, run = ("INT",), "run", lambda self, **_: (1,)
    INPUT_TYPES = classmethod(lambda cls: {{"required": {inputs}}})

NODE_CLASS_MAPPINGS = {{"Plain": Plain}}
"""


def chain(first, node, into="image", shown="PreviewImage"):
    """An API-format workflow: `first`, then `node`, then a node that shows its output."""
    prompt = {"1": first} if first else {}
    prompt["2"] = {"class_type": node, "inputs": {into: ["1", 0]} if first else {}}
    if shown:
        slot = {"PreviewImage": "images", "PreviewAny": "source", "MaskPreview": "mask"}[shown]
        prompt["3"] = {"class_type": shown, "inputs": {slot: ["2", 0]}}
    return json.dumps(prompt)


def in_the_editor(node, values):
    saved = {"id": 1, "type": node, "pos": [0, 0], "size": [300, 200], "widgets_values": values}
    saved["outputs"] = [{"name": "STRING", "type": "STRING", "links": [1]}]
    shown = {"id": 2, "type": "PreviewAny", "pos": [400, 0], "inputs": [{"name": "source", "type": "*", "link": 1}]}
    return json.dumps({"version": 0.4, "nodes": [saved, shown], "links": [[1, 1, 0, 2, 0, "STRING"]]})


def run_with(kind, folder, workflows):
    pack = write(copy_of(kind, folder), {f"workflows/{name}.json": text for name, text in workflows.items()})
    return docker_run(pack, folder / "logs")


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    lora = {"class_type": "PrimitiveString", "inputs": {"value": "style.safetensors"}}
    workflows = {
        "schema": chain(None, "HasASchemaMethod", shown="PreviewAny"),
        "another_packs": chain(None, "Reverse The Letters", shown="PreviewAny"),
        "player": in_the_editor("Plays", ["tune.wav", None, None]),
        "from_output": in_the_editor("LoadImageOutput", ["earlier.png [output]", False, "refresh", "image"]),
        "lora": chain(lora, "FindsALora", "lora", "PreviewAny"),
        "no_masks": chain(None, "FindsNoMasks", shown="MaskPreview"),
        "no_sound": chain(EMPTY, "MayPassSound"),
        "both": chain({"class_type": "VAELoader", "inputs": {"vae_name": "ae.safetensors"}}, "Theirs", "vae"),
    }
    return run_with("odd-but-healthy", tmp_path_factory.mktemp("healthy"), workflows)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    nodes = "LogsATraceback PrintsTheError StartsAThread StartsATask NeverCached Blocks QueuesMore HasAScript"
    nodes += " OpensItsWeights Interrupts Restarts"
    workflows = {node: chain(EMPTY, node) for node in nodes.split()}
    workflows |= {node: chain(EMPTY, node, shown=None) for node in ("ShowsNothing", "LacksTheFlag")}
    workflows |= {"FailsAtAnySize": chain(PHOTO, "FailsAtAnySize"), "former": chain(EMPTY, "QuietFaultsGlow")}
    return run_with("quiet-faults", tmp_path_factory.mktemp("faulty"), workflows)


def test_a_healthy_pack_gets_no_error_and_only_the_warnings_that_state_a_fact(healthy):
    assert healthy.exit_code == 0, healthy.terminal
    assert sorted((found["code"], found["node"] or found["workflow"]) for found in healthy.complaints) == [
        ("js-root-relative-url", None),
        ("nan-output", "NormalisesALatent"),
        ("undeclared-python-dep", "ReadsBarcodes"),
        ("workflow-renamed-node", "Reverse The Letters"),
        ("wrong-shape", "MayEncodeSound"),
        ("wrong-shape", "MayPassSound"),
    ], healthy.terminal


@pytest.mark.parametrize(
    ("workflow", "words", "next_step"),
    [
        ("lora", "the model style.safetensors", "--models"),
        ("no_masks", "FindsNoMasks (node 2), which gave an empty list", "gives"),
        ("both", "another pack (for Theirs), the model ae.safetensors", "[node_packs]"),
    ],
)
def test_a_skip_names_all_that_the_workflow_needs_and_the_next_step(healthy, workflow, words, next_step):
    result = healthy.workflows[workflow]

    assert (result["status"], words in result["error"], next_step in result["next_step"]) == ("skipped", True, True)


def test_a_list_that_comes_from_a_route_keeps_the_entry_that_was_saved(healthy):
    assert healthy.workflows["from_output"]["status"] == "pass", healthy.terminal
    healthy.finding("stand-in-input", "note", "earlier.png [output]")


def test_exercise_runs_beside_workflows_and_says_what_it_could_not_run(healthy):
    idle = {
        each["node"]: each["obstacle"].partition(":")[0] for each in healthy.results["exercised"] if each["obstacle"]
    }

    assert idle == {
        "AddsUpADict": "needs a real value for `table`",
        "Pastes": "needs a clipboard",
        "FindsALora": "needs the model a red fox in the snow",
        "ConnectsWhenConstructed": "needs a server that this lane can't reach (ConnectionRefusedError",
        "Odd: Needs": "needs a NOBODY_MAKES_THIS",
    }
    healthy.finding("node-not-exercised", "note", "Odd: Needs needs")
    healthy.finding("constructor-failed", "note", node="ConnectsWhenConstructed")
    healthy.finding("js-not-found", "note", "/extensions/odd/odd.txt")
    healthy.finding("nan-output", "note", "`black` = 1.0")
    healthy.finding("wrong-shape", "note", "[1, 64, 64, 9]")
    healthy.finding("node-raised", "note", "`count` = 0", "The same goes for SetsColumns")


def test_a_healthy_pack_boots_once(healthy):
    events = [json.loads(line)["event"] for line in (healthy.folder / "events.jsonl").read_text().splitlines()]
    steps = [event["text"] for event in events if event["type"] == "step"]

    assert "Restarting ComfyUI" not in steps[: steps.index("Cancelling long runs, and varying the inputs")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "severity", "node", "words"),
    [
        ("exception-swallowed", "warning", "LogsATraceback", ["image.permute(0, 1)"]),
        ("exception-swallowed", "warning", "PrintsTheError", ["sharpen"]),
        ("exception-swallowed", "warning", "StartsAThread", ["IndexError"]),
        ("exception-swallowed", "warning", "StartsATask", ["'many'"]),
        ("exception-swallowed", "warning", None, ["KeyError: 'seed_widgets'"]),
        ("is-changed-raises", "warning", "NeverCached", ["KeyError: 'path'"]),
        ("output-file-missing", "warning", "ShowsNothing", ["unwritten.png"]),
        ("no-output-ran", "note", None, ["Blocks.json"]),
        ("workflow-no-output", "error", "LacksTheFlag", ["OUTPUT_NODE"]),
        ("prompt-not-judged", "note", None, ["QueuesMore.json", "1 further prompt"]),
        ("working-folder-assumed", "error", "OpensItsWeights", ["tiny.ckpt", "__file__"]),
        ("node-raised", "error", "FailsAtAnySize", ["float32 tensor [1, 512, 512, 3]"]),
        ("node-raised", "error", "Interrupts", ["interrupted"]),
        ("restarts-comfyui", "error", "Restarts", ["__init__.py"]),
        ("workflow-renamed-node", "error", "QuietFaultsGlow", []),
        ("node-raised", "error", "Typo", ["NameError", "The same goes for SameTypo"]),
        ("return-mismatch", "error", "LacksAComma", ["[1, 64, 64, 3], not a tuple"]),
        ("route-raised", "error", None, ["POST /api/quiet/styles", '{}["styles"]']),
        ("js-not-found", "warning", None, ["/quiet/palettes", "web/quiet.js"]),
        ("js-uncaught", "warning", None, ["HasAScript"]),
        ("js-uncaught", "warning", None, ["ShowsNothing", "nothing to show"]),
        ("js-alert", "warning", None, ["The styles are missing", "web/quiet.js"]),
    ],
)
def test_each_fault_that_leaves_no_mark_is_found(faulty, code, severity, node, words):
    faulty.finding(code, severity, *words, node=node)


@pytest.mark.slow
def test_each_cause_gives_one_finding(faulty):
    assert len(faulty.complaints) == 20, faulty.terminal


@pytest.mark.slow
def test_a_finding_shows_the_packs_own_frames_and_the_inputs_first(faulty):
    lines = faulty.finding("node-raised", "error", node="Typo")["detail"].splitlines()

    assert [line.strip() for line in lines[2:8:2]] == [
        "return image * gain  # noqa: F821",
        "return (brightened(image),)",
        "The node's inputs:",
    ]
    assert lines[7] == "  image: float32 tensor [1, 64, 64, 3] on cpu"


@pytest.mark.slow
def test_a_workflows_console_log_has_the_lines_from_its_loading(faulty):
    assert "The styles are missing" in (faulty.folder / "logs/HasAScript_console.log").read_text()


@pytest.mark.slow
def test_a_pack_that_restarts_comfyui_and_ignores_a_failure_of_pip_still_loads(tmp_path):
    restart = "import os, sys\nif not os.getenv('SET_UP'):\n    os.environ['SET_UP'] = '1'\n"
    restart += "    os.execl(sys.executable, sys.executable, *sys.argv)\n"
    script = "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'pip', 'install', '--no-index', 'absent'])"
    pack = write(tmp_path / "pack", {"__init__.py": restart + NODE.format(inputs={}), "install.py": script})

    run = docker_run(pack, tmp_path / "logs", "--levels", "registration")

    assert (run.exit_code, run.results["nodes"]["registered"]) == (0, ["Plain"]), run.terminal
    run.finding("restarts-comfyui", "warning", file="__init__.py", line=4)
    run.finding("install-swallows-failure", "warning", "No matching distribution found for absent")


@pytest.mark.slow
def test_pip_inside_comfyuis_process_is_seen_and_so_is_an_input_that_is_not_json(tmp_path):
    install = "from pip._internal.cli.main import main\nmain(['install', 'webcolors'])\n"
    pack = write(tmp_path / "pack", {"__init__.py": install + NODE.format(inputs='{"mode": ({"a", "b"},)}')})

    run = docker_run(pack, tmp_path / "logs", "--levels", "registration")

    run.finding("pip-at-import", "error", "webcolors", line=2)
    run.finding("definition-invalid", "error", "input `mode`", node="Plain")
    assert len(run.complaints) == 2
    assert [change["name"] for change in run.results["provenance"]["package_changes"]] == ["webcolors"]


@pytest.mark.slow
def test_a_pack_that_has_lost_all_its_nodes_is_warned_of(tmp_path):
    files = {"__init__.py": "NODE_CLASS_MAPPINGS = {}\nWEB_DIRECTORY = 'web'\n", "web/empty.js": ""}
    pack = write(tmp_path / "pack", files | {"workflows/glow.json": chain(EMPTY, "Glow")})

    docker_run(pack, tmp_path / "logs", "--levels", "validation").finding("no-nodes", "warning")


def test_a_requirements_file_in_another_encoding_is_named(tmp_path):
    files = {"__init__.py": NODE.format(inputs={}), "requirements.txt": "# 依赖\nwebcolors\n".encode("gbk")}

    run = docker_run(write(tmp_path / "pack", files), tmp_path / "logs", "--levels", "install")

    run.finding("requirements-failed", "error", "requirements.txt is not UTF-8")


@pytest.mark.slow
def test_a_pack_that_only_patches_a_library_passes_with_no_warning(tmp_path):
    source = "import safetensors.torch\n\nsafetensors.torch.load_file = lambda *_, **__: {}\nNODE_CLASS_MAPPINGS = {}\n"

    run = docker_run(write(tmp_path / "pack", {"__init__.py": source}), tmp_path / "logs", "--levels", "registration")

    assert (run.exit_code, run.complaints) == (0, []), run.terminal
    run.finding("shared-state-changed", "note", "load_file")


SENDS_A_BAD_PREVIEW = """
import atexit, PIL.Image, server

atexit.register(print, "Goodbye from a library")


class Sends:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True
    INPUT_TYPES = classmethod(lambda cls: {"required": {}})

    def run(self):
        preview = ["PNG", PIL.Image.new("RGB", (8, 8)), "large"]
        server.PromptServer.instance.send_sync(server.BinaryEventTypes.UNENCODED_PREVIEW_IMAGE, preview)
        __import__("time").sleep(5)
        return ()


NODE_CLASS_MAPPINGS = {"Sends": Sends}
"""


@pytest.mark.slow
def test_a_server_that_ends_with_an_exception_has_it_quoted(tmp_path):
    files = {"__init__.py": SENDS_A_BAD_PREVIEW, "workflows/sends.json": chain(None, "Sends", shown=None)}

    run = docker_run(write(tmp_path / "pack", files), tmp_path / "logs", "--levels", "execution_light")

    run.finding("server-exited", "error", "It ended with TypeError")


@pytest.mark.slow
def test_a_failed_import_names_the_further_packages_that_it_lacks(tmp_path):
    source = "import cv2\nimport numpy\nimport skimage\n\ntry:\n    import onnx\nexcept ImportError:\n    pass\n"

    run = docker_run(write(tmp_path / "pack", {"__init__.py": source}), tmp_path / "logs", "--levels", "registration")

    run.finding("undeclared-python-dep", "error", "opencv-python-headless", "It also lacks scikit-image.")
