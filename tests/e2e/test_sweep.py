"""A sweep on the real engine."""

import os
import subprocess

import pytest

from tests.cluster.harness import wait_until
from tests.e2e.harness import COMMAND, NO_FILM, comfy_test, write
from tests.e2e.local_sources import docker


@pytest.mark.slow
def test_a_killed_sweep_is_resumed_and_leaves_no_container(tmp_path):
    scripts = {"done": "", "cut": "import time; print('begun', flush=True); time.sleep(3)"}
    for name, script in scripts.items():
        write(tmp_path / name, {"__init__.py": "", "install.py": script})
    listing = write(tmp_path, {"packs.txt": "\n".join(scripts)}) / "packs.txt"
    words = ["docker", "run", "--packs-from", listing, "--levels", "install", "--logs", tmp_path / "logs"]
    with subprocess.Popen([*COMMAND, *words], env=os.environ | NO_FILM, stdout=subprocess.DEVNULL) as first:
        wait_until(lambda: any("begun" in log.read_text() for log in tmp_path.glob("logs/*/cut-*/*/*/session.log")))
        first.kill()
    done, cut = (next(tmp_path.glob(f"logs/*/{name}-*/*/*/events.jsonl")).read_text() for name in scripts)
    label = "label=comfy-test.run=" + cut.partition('"run_id":"')[2][:12]
    assert docker("ps", "--quiet", "--filter", label)

    run = comfy_test(*words, "--resume", "--json")

    assert (run.exit_code, [lane["pack"] for lane in run.lanes]) == (0, ["done", "cut"]), run.terminal
    assert run.results["run_id"] in done
    assert docker("ps", "--all", "--quiet", "--filter", label) == ""
