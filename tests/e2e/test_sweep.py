"""A sweep on the real engine."""

import json
import os
import subprocess

import pytest

from tests.cluster.harness import wait_until
from tests.cluster.test_nightly import NODE
from tests.comfy_registry import comfy_registry, zipped
from tests.e2e.harness import COMMAND, NO_FILM, comfy_test, wheel, write
from tests.e2e.local_sources import docker, index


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


@pytest.mark.slow
def test_a_release_that_breaks_a_registry_pack_is_blamed_and_from_keeps_the_old_one(tmp_path):
    wheel(tmp_path / "wheels", "tints", "1.0", {"tints.py": "def mix(): pass\n"})
    code = "from tints import mix\nfrom .dist import built\n" + NODE
    archive = zipped({"__init__.py": code, "requirements.txt": "tints\n", ".gitignore": "dist/\n", "dist/built.py": ""})
    with index(tmp_path / "wheels") as links, comfy_registry({"tinted": {"1.0.0": archive}}) as server:
        flags = ["--comfy-registry", server.url, "--env", f"UV_FIND_LINKS={links}", "--logs", tmp_path / "logs"]
        nightly = ["docker", "run", "--packs-from", "registry", "--levels", "registration", "--against", "previous"]
        first = comfy_test(*nightly, *flags, "--json")
        wheel(tmp_path / "wheels", "tints", "2.0", {"tints.py": "def blend(): pass\n"})
        second = comfy_test(*nightly, *flags, "--json")
        repeated = comfy_test("docker", "run", "--from", first.folder.parents[2], *flags, "--json")

    assert [run.exit_code for run in (first, second, repeated)] == [0, 1, 0], first.terminal + second.terminal
    [found] = json.loads((second.folder.parents[2] / "regressions.json").read_text())["regressions"]
    assert (found["exact"], found["blame"], len(found["runs"])) == ("tinted@1.0.0", "dependency", 4)
    assert found["likeliest_cause"].startswith("package tints 1.0 -> 2.0")
    assert repeated.results["provenance"]["packages"] == first.results["provenance"]["packages"]
