import shutil
import subprocess
import sys

import pytest

from comfy_test.host.settings.data import PACKAGE

RUNNER = """
import pathlib, sys
sys.path.insert(0, sys.argv[1])
from comfy_test.runner.process.self_protection import protect_runner
protect_runner()
for name in ("comfy_test/runner/process/waiting.py", "colorsys.py"):
    pathlib.Path(sys.argv[1], name).write_text("raise SystemExit('The code of the pack ran.')")
import colorsys, comfy_test.runner.process.waiting as waiting
print(waiting.wait_until.__name__, waiting.__file__)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only a Linux container confines a pack.")
def test_code_that_is_changed_after_the_start_does_not_run_in_the_runner(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "comfy_test", ignore=shutil.ignore_patterns("scenarios", "report", "host"))

    done = subprocess.run([sys.executable, "-I", "-c", RUNNER, tmp_path], capture_output=True, text=True)

    assert done.stdout == f"wait_until {tmp_path}/comfy_test/runner/process/waiting.py\n", done.stderr
