"""CUDA lanes, with the real engine, image, torch and ComfyUI. Only the device is a stand-in."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from comfy_test.executors.docker.engine import engine
from comfy_test.host.launchers.docker.gpu.passthrough import NoGpuError, find_passthrough
from tests.e2e.harness import EXAMPLE, comfy_test, copy_of, docker_run, write
from tests.e2e.local_sources import docker, our_images

STAND_IN = Path(__file__).with_name("stand_in_gpu")
without_a_gpu = pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")


@pytest.fixture(scope="module")
def on_cuda(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    folder = tmp_path_factory.mktemp("device")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", STAND_IN / "nvml.c"], check=True)

    def run(pack, *flags, **variables):
        (folder / "requests.jsonl").write_text("")
        env = {"STAND_IN_FOLDER": folder, **variables}
        done = docker_run(
            pack, folder / "logs", "--lane", "linux-cu132", *flags, env=env, command=[sys.executable, STAND_IN]
        )
        done.requests = [json.loads(line) for line in (folder / "requests.jsonl").read_text().splitlines()]
        return done

    return run


@pytest.mark.slow
def test_a_whole_run_passes_with_vram_in_its_csv_results_and_report(on_cuda, tmp_path):
    pack = copy_of("vram", tmp_path)
    (pack / "workflows/too-much.json").unlink()

    run = on_cuda(pack, "--novram", "--vram-debug")

    assert (run.exit_code, run.results["summary"]["passed"]) == (0, 2), run.terminal
    used = run.workflows["borrows"]["resources"]
    # The stand-in's context takes a quarter of a GiB. The GiB that other programs hold is not counted.
    assert (used["vram"]["peak"], used["torch_vram_peak"]) == (2.25, 2)
    assert [(node["node_id"], node["torch_vram_gb"]) for node in used["node_vram"]] == [("1", 2), ("2", 1), ("3", 0)]
    assert [node["vram_gb"] for node in used["node_vram"][:2]] == [2.25, 1.25]
    samples = csv.DictReader((run.folder / "logs/borrows_resources.csv").read_text().splitlines()[1:])
    assert max(float(row["vram_gb"]) for row in samples) == 2.25
    assert (run.folder / "logs/borrows_vram.csv").read_text().splitlines()[1] == "1,Borrows,2.25,2.0"
    report = (run.folder / "index.html").read_text()
    assert "VRAM 1.25 GiB, 1.00 GiB by torch" in report and 'class="graph vram"' in report
    assert "VRAM 2.25 GiB" in run.terminal

    assert [found["workflow"] for found in run.complaints if found["code"] == "vram-held"] == ["keeps"]
    run.finding("vram-held", "warning", "0.50 GiB", node="Keeps")
    assert json.loads((run.folder / "lock.json").read_text())["gpu"] == {"name": "Stand-in GPU", "driver": "580.65.06"}
    server = (run.folder / "server.log").read_text()
    assert all(line in server for line in ("NO_VRAM", "[VRAM] Loaded Identity", "[VRAM] Unloaded Identity"))
    asked = {each["name"].rpartition("-")[2]: each["asked"] for each in run.requests}
    assert (asked["lane"][0]["DeviceIDs"], asked["sidecar"]) == (["GPU-5741d100-0000-0000-0000-000000000000"], None)


@pytest.mark.slow
def test_two_lanes_take_turns_on_one_gpu_and_running_out_of_it_names_the_node_and_the_sizes(on_cuda, tmp_path):
    flags = ["--levels", "execution_light", "-W", "too-much", "--install-as", "git,manager", "--jobs", "2"]

    run = on_cuda(copy_of("vram", tmp_path), *flags)

    assert [(lane["lane"], lane["verdict"]) for lane in run.lanes] == [
        ("linux-cu132", "failed"),
        ("linux-cu132+manager", "failed"),
    ], run.terminal
    run.finding(
        "cuda-out-of-memory", "error", "4096.00 GiB", "the GPU has 24.00 GiB", node="Borrows", file="__init__.py"
    )
    steps = [line for line in run.terminal.splitlines() if "Using GPU 0" in line or "execution_light" in line]
    assert ["Using" in line for line in steps[:4]] == [True, False, True, False]
    assert run.terminal.count("Waiting for a GPU") == 1


@pytest.mark.slow
@without_a_gpu
def test_a_lane_in_which_no_kernel_runs_is_broken_before_the_pack_is_installed(on_cuda):
    run = on_cuda(EXAMPLE, STAND_IN_NO_KERNELS="1")

    assert (run.exit_code, run.results["verdict"]) == (3, "broken"), run.terminal
    # The releases of torch differ on whether they miss the driver or the GPU first.
    assert re.search("No CUDA kernel runs.*(attached no GPU|No driver reached the lane)", run.results["reason"])
    assert set(run.levels.values()) == {"broken", "skipped"}


@pytest.mark.slow
def test_a_cuda_lane_never_passes_on_the_cpu(on_cuda, tmp_path):
    hide = "from comfy.cli_args import args\n\nargs.cpu = True\n"

    run = on_cuda(write(copy_of("vram", tmp_path), {"prestartup_script.py": hide}), "--levels", "execution_light")

    assert (run.exit_code, run.levels["execution_light"]) == (3, "skipped"), run.terminal
    assert "came up on `cpu`" in run.results["reason"]


@without_a_gpu
def test_with_no_gpu_the_lane_is_broken_before_any_image_is_made(tmp_path):
    run = docker_run(EXAMPLE, tmp_path, "--lane", "linux-cuda")

    assert (run.exit_code, run.results["lane"]) == (3, "linux-cuda"), run.terminal
    assert "GPU" in run.results["reason"]
    assert "Building" not in run.terminal and "Pulling" not in run.terminal
    labels = ("name=-gpu$", f"label=comfy-test.run={run.results['run_id']}")
    assert [docker("ps", "--all", "--quiet", "--filter", label) for label in labels] == ["", ""]


@without_a_gpu
def test_an_engine_with_no_image_yet_is_asked_without_fetching_one():
    with engine() as client, pytest.raises(NoGpuError):
        find_passthrough(client, None, lambda: pytest.fail("An image was fetched."))

    assert not [tag for tag in our_images() if tag.endswith("-empty")]


@without_a_gpu
def test_lanes_and_doctor_say_what_this_machine_lacks():
    rows = {row["id"]: row for row in json.loads(comfy_test("lanes", "--json").stdout)["lanes"]}
    for_cpu, for_cuda = (comfy_test("doctor", "--json", "--lane", lane) for lane in ("linux-cpu", "linux-cu130"))

    assert [rows[lane]["runs_here"] for lane in ("linux-cpu", "linux-cuda", "macos-cpu")] == [True, False, False]
    assert (for_cpu.exit_code, for_cuda.exit_code) == (0, 3), for_cpu.stdout
    [fault] = [check for check in json.loads(for_cuda.stdout)["checks"] if check["status"] == "failed"]
    assert fault["detail"] == rows["linux-cu130"]["why_not_here"]


def test_doctor_names_the_setting_of_each_source_that_does_not_answer():
    flags = ["comfyui-repo", "torch-index", "package-index", "debian-mirror"]
    closed = [word for flag in flags for word in (f"--{flag}", "http://127.0.0.1:1/x")]

    run = comfy_test("doctor", "--json", *closed, "--base-image", "127.0.0.1:1/x", "--registry", "127.0.0.1:1")

    failures = [check["detail"] for check in json.loads(run.stdout)["checks"] if check["status"] == "failed"]
    assert (run.exit_code, len(failures)) == (3, 6), run.stdout
    assert all(any(f"--{flag} " in detail for detail in failures) for flag in [*flags, "base-image", "registry"])


@pytest.mark.slow
@pytest.mark.parametrize(("lane", "cuda"), [("linux-cu128", "12.8"), ("linux-cuda", "13.0"), ("linux-cu132", "13.2")])
def test_each_cuda_image_builds_and_has_its_cuda(lane, cuda):
    """The build boots ComfyUI with --cpu, and makes no image if that fails."""
    run = comfy_test("docker", "build", "--lane", lane, "--no-browser", env={"COMFY_TEST_TORCH_VERSION": None})

    assert run.exit_code == 0, run.terminal
    assert f"built for CUDA {cuda}" in run.terminal
