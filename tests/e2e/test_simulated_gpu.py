"""The simulated GPU in the real server: its rules, the repeat of a CPU lane, and its own lane."""

import json

import pytest

from tests.e2e.harness import PACKS, ROOT, copy_of, docker_run, write

LANE = ("--lane", "linux-simulated-gpu")
SOURCE = (PACKS / "device-faults/__init__.py").read_text().splitlines()
FAULTS = [
    ("AddsCpuNoise", "mixed-devices", "image + torch.rand", ["float32 [1, 64, 64, 3] on cuda:0", "3] on cpu"]),
    ("DrawsWithCpuGenerator", "generator-device", "generator=", ["'cuda' device type for generator"]),
    ("MixesAttention", "mismatched-dtypes", "device=attended.device", ["float16 [", "float32 ["]),
    ("LeavesItsOutput", "output-on-device", "1 - image.to", ["output 0 (IMAGE)", "on cuda:0"]),
]
RULES_NODE = """
import comfy.model_management as management
from . import rules

CHOSEN_ON_IMPORT = management.get_torch_device()


class Rules:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True
    INPUT_TYPES = classmethod(lambda cls: {"required": {}})

    def __init__(self):
        self.ones = rules.torch.ones(1).cuda()

    def run(self):
        with rules.torch.inference_mode(False), rules.torch.enable_grad():
            wrong = rules.disagreements(rules.RULES | rules.BEYOND_THE_SIMULATION)
        print("Rules:", CHOSEN_ON_IMPORT, management.unet_dtype(), management.should_use_bf16(), wrong)
        return ()


NODE_CLASS_MAPPINGS = {"Rules": Rules}
"""
CONSTRUCTORS = """
import subprocess

UsesAStream.__init__ = lambda self: subprocess.run(["nvidia-smi"]) if torch.cuda.is_available() else None
FailsAnywhere.__init__ = lambda self: 1 / 0
"""


def line_of(text):
    return next(number for number, line in enumerate(SOURCE, 1) if text in line)


def workflow_through(*nodes):
    prompt = {"0": {"class_type": "EmptyImage", "inputs": {"width": 64, "height": 64, "batch_size": 1, "color": 0}}}
    for number, node in enumerate((*nodes, "PreviewImage"), 1):
        name = "images" if node == "PreviewImage" else "image"
        prompt[str(number)] = {"class_type": node, "inputs": {name: [str(number - 1), 0]}}
    return json.dumps(prompt)


@pytest.fixture(scope="module")
def repeated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repeated")
    config = '[test.exercise]\nskip = ["FailsAnywhere", "SoundAttention"]\n'
    pack = write(copy_of("device-faults", folder), {"comfy-test.toml": config})
    return docker_run(pack, folder / "logs", "--levels", "exercise")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    nodes = ("AddsCpuNoise", "FailsAnywhere", "SoundNoise", "UsesAStream")
    pack = write(copy_of("device-faults", folder), {f"workflows/{node}.json": workflow_through(node) for node in nodes})
    return docker_run(pack, folder / "logs", *LANE, "--levels", "execution_light,exercise")


def test_the_lane_follows_the_table_of_rules_and_comfyui_picks_16_bits(tmp_path):
    files = {
        "__init__.py": RULES_NODE,
        "rules.py": (ROOT / "tests/gpu/rules.py").read_text(),
        "workflows/rules.json": json.dumps({"1": {"class_type": "Rules", "inputs": {}}}),
    }
    levels = ("--levels", "instantiation,execution_light")
    run = docker_run(write(tmp_path / "rules", files), tmp_path / "logs", *LANE, *levels)

    assert (run.exit_code, run.complaints) == (0, []), run.terminal
    assert "Rules: cuda:0 torch.float16 True {}" in (run.folder / "server.log").read_text()


@pytest.mark.parametrize(("node", "code", "source", "words"), FAULTS)
def test_a_cpu_lane_warns_of_each_fault_at_its_line(repeated, node, code, source, words):
    repeated.finding(code, "warning", "simulated GPU", *words, node=node, file="__init__.py", line=line_of(source))


def test_a_cpu_lane_still_passes_and_blames_no_sound_node(repeated):
    blamed = {found["node"] for found in repeated.complaints}

    assert (repeated.exit_code, blamed) == (0, {"KeepsEveryPicture", *(row[0] for row in FAULTS)}), repeated.terminal
    repeated.finding("device-memory-kept", "warning", line=line_of("HISTORY.append"))
    repeated.finding("simulation-not-run", "note", "UsesAStream needs a real GPU, for CUDA streams")


@pytest.mark.slow
@pytest.mark.parametrize(("node", "code", "source", "words"), FAULTS)
def test_the_simulated_lane_fails_on_each_fault(simulated, node, code, source, words):
    simulated.finding(code, "error", "simulated GPU", *words, node=node, line=line_of(source))


@pytest.mark.slow
def test_the_simulated_lane_tells_a_device_fault_from_an_ordinary_one_and_from_its_own_limits(simulated):
    statuses = {name: flow["status"] for name, flow in simulated.workflows.items()}

    assert statuses == {"AddsCpuNoise": "fail", "FailsAnywhere": "fail", "SoundNoise": "pass", "UsesAStream": "skipped"}
    assert simulated.workflows["UsesAStream"]["error"] == "needs a real GPU, for CUDA streams"
    simulated.finding("node-raised", "error", node="FailsAnywhere")
    assert not [found for found in simulated.complaints if "Sound" in found["message"] or "Stream" in found["message"]]


@pytest.mark.slow
def test_what_fails_only_on_pictures_that_are_on_the_device_is_a_warning(simulated):
    simulated.finding("numpy-conversion", "warning", "--gpu-only", node="ReadsWithNumpy", line=line_of("image.numpy()"))


@pytest.mark.slow
def test_a_device_that_was_chosen_on_import_is_simulated_too(tmp_path):
    source = "\n".join(SOURCE).replace("management.get_torch_device()", "DEVICE")
    source = source.replace("HISTORY, LATEST =", "DEVICE = management.get_torch_device()\nHISTORY, LATEST =")
    source += "\nNODE_CLASS_MAPPINGS = {'AddsCpuNoise': AddsCpuNoise, 'SoundNoise': SoundNoise}\n"
    files = {"__init__.py": source, "workflows/noise.json": workflow_through("SoundNoise", "AddsCpuNoise")}
    run = docker_run(write(tmp_path / "early", files), tmp_path / "logs", "--levels", "execution_light,exercise")

    assert "Repeating 5 graphs on the simulated GPU" in (run.folder / "session.log").read_text()
    assert [(f["code"], f["node"]) for f in run.complaints if f["node"]] == [("mixed-devices", "AddsCpuNoise")]


@pytest.mark.slow
def test_a_pack_that_loads_only_without_the_simulated_gpu_is_not_run(tmp_path):
    source = "import torch\n\nif torch.cuda.is_available():\n    import absent_cuda_kernels\nNODE_CLASS_MAPPINGS = {}\n"
    run = docker_run(write(tmp_path / "kernels", {"__init__.py": source}), tmp_path, *LANE, "--levels", "registration")

    assert (run.levels["registration"], run.complaints) == ("skipped", []), run.terminal


@pytest.mark.slow
def test_a_constructor_is_at_fault_only_if_it_also_fails_without_the_simulated_gpu(tmp_path):
    source = "\n".join(SOURCE) + CONSTRUCTORS
    run = docker_run(write(tmp_path / "made", {"__init__.py": source}), tmp_path, *LANE, "--levels", "instantiation")

    assert [(found["code"], found["node"]) for found in run.complaints] == [("constructor-failed", "FailsAnywhere")]
    run.finding("simulation-not-run", "note", "nvidia-smi", node="UsesAStream")


OWN_TESTS = """
import pytest, torch

@pytest.mark.parametrize("node", ["SoundNoise", "AddsCpuNoise", "UsesAStream", "FailsAnywhere"])
def test_runs(comfyui, node):
    comfyui.run_node(node, image=torch.rand(1, 8, 8, 3))
"""


@pytest.mark.slow
def test_the_packs_own_tests_get_the_device_and_are_controlled_on_the_cpu(tmp_path):
    pack = write(copy_of("device-faults", tmp_path), {"tests/test_nodes.py": OWN_TESTS})

    run = docker_run(pack, tmp_path / "logs", *LANE, "--levels", "pytest")

    run.finding("pytest-failed", "error", "AddsCpuNoise", "MixedDevicesError")
    run.finding("pytest-failed", "error", "FailsAnywhere")
    assert len(run.complaints) == 2 and "1 of 3 tests passed" in run.terminal, run.terminal
