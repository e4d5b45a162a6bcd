"""The table of CUDA's rules, on a real GPU if there is one, and on the simulated GPU wherever torch is installed.

tests/e2e/test_simulated_gpu.py runs the same table inside the lane, so CI runs it without torch on the host.
"""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
TABLE = Path(__file__).with_name("rules.py")
PLUGINS = Path(__file__).parents[2] / "comfy_test/runner/plugins"
SIMULATED = f"""
import json, sys
sys.path[:0] = [{str(PLUGINS)!r}, {str(TABLE.parent)!r}]
from simulated_gpu.cuda_api import switch_on
switch_on()
import rules
print(json.dumps(rules.disagreements(rules.RULES | rules.BEYOND_THE_SIMULATION)))
"""


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_follows_the_rules():
    table = runpy.run_path(str(TABLE))

    assert table["disagreements"](table["RULES"]) == {}


def test_the_simulated_gpu_follows_the_rules():
    done = subprocess.run([sys.executable, "-c", SIMULATED], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {}
