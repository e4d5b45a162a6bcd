"""A run keeps its results when its reader or its terminal goes, and whatever its pack's folder is named."""

import json
import os
import signal
import subprocess

from tests.e2e.harness import COMMAND, NO_FILM, commit_all, docker_run, write
from tests.e2e.test_faults import until


def started(pack, folder):
    (folder / "tmp").mkdir()
    command = [*COMMAND, "docker", "run", pack, "--fresh", "--levels", "install", "--logs", folder / "logs"]
    env = {**os.environ, **NO_FILM, "TMPDIR": str(folder / "tmp")}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True)


def test_a_closed_pipe_loses_no_result(tmp_path):
    with started(write(tmp_path / "pack", {"__init__.py": ""}), tmp_path) as process:
        process.stdout.close()

    [results] = tmp_path.glob("logs/*/*/*/results.json")
    assert (process.returncode, json.loads(results.read_bytes())["verdict"]) == (0, "passed")


def test_a_closed_terminal_ends_the_run_as_interrupted(tmp_path):
    script = "import time\nprint('is waiting')\ntime.sleep(600)"
    commit_all(pack := write(tmp_path / "pack", {"__init__.py": "", "install.py": script}))
    with started(pack.as_uri(), tmp_path) as process:
        until(lambda: any("is waiting" in log.read_text() for log in tmp_path.glob("logs/*/*/*/session.log")))
        process.stdout.close()
        os.killpg(process.pid, signal.SIGHUP)

    [results] = tmp_path.glob("logs/*/*/*/results.json")
    assert (process.returncode, json.loads(results.read_bytes())["interrupted"]) == (130, True)
    assert [*(tmp_path / "tmp").iterdir(), *results.parent.glob(".r*")] == []


def test_a_folder_whose_name_is_not_utf8_is_tested(tmp_path):
    pack = write(tmp_path / os.fsdecode(b"caf\xe9"), {"__init__.py": "", "requirements.txt": ""})

    run = docker_run(pack, tmp_path / "logs", "--fresh", "--levels", "install")

    assert (run.exit_code, run.results["pack"]) == (0, "caf_"), run.terminal
