"""The two scripts of a CUDA lane, on a real GPU. They need only pytest and torch: `python -m pytest tests/gpu`."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "comfy_test/runner/gpu"
torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def alone(script, *arguments, **variables):
    command = [sys.executable, SCRIPTS / script, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout.splitlines()[-1])


def test_a_kernel_runs():
    code, answer = alone("kernel.py", torch.version.cuda)
    assert (code, answer["devices"][0]["name"]) == (0, torch.cuda.get_device_name(0))


def test_none_does_when_the_gpu_is_hidden():
    code, answer = alone("kernel.py", CUDA_VISIBLE_DEVICES="")
    assert code == 3 and "CUDA_VISIBLE_DEVICES" in answer["fault"]


@pytest.mark.parametrize("allocator", ["native", "cudaMallocAsync"])
def test_torch_sees_what_was_filled(allocator):
    _, seen = alone("vram.py", PYTORCH_CUDA_ALLOC_CONF=f"backend:{allocator}")
    assert seen["filled"] <= seen["torch_peak"] < 1.5 * seen["filled"]


@pytest.mark.skipif(not find_spec("pynvml"), reason="needs nvidia-ml-py")
def test_and_so_does_nvml():
    _, seen = alone("vram.py")
    assert 0.9 * seen["filled"] <= seen["nvml_peak"] < 2 * seen["filled"]
