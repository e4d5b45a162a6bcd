"""Nothing of a native lane outlasts it: no daemon, and not when comfy-test is killed."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from comfy_test.executors.native import reaper
from comfy_test.executors.native.tree import ProcessTree

SLEEPER = "import time; time.sleep(600)"
# Its child is in a session of its own, and is an orphan by the time that its id is printed.
DAEMON = f"""
import subprocess as s, sys
print(s.Popen([sys.executable, "-c", {SLEEPER!r}], start_new_session=True, stdout=s.DEVNULL, stderr=s.DEVNULL).pid)
"""
PACK = f"""
import subprocess, sys, time
print(int(subprocess.check_output([sys.executable, "-c", {DAEMON!r}])), flush=True)
from pathlib import Path
while not Path("go").exists():
    time.sleep(0.02)
sys.exit(5)
"""
COMFY_TEST = f"""
import os, sys, time
from pathlib import Path
from comfy_test.executors.native.tree import ProcessTree, removed_afterwards
with removed_afterwards(Path(sys.argv[1])):
    tree = ProcessTree([sys.executable, "-c", {PACK!r}], sys.argv[1], os.environ)
    print(os.getpid(), int(tree.process.stdout.readline()), flush=True)
    time.sleep(600)
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize("by_itself", [True, False])
def test_a_daemon_ends_with_the_command(tmp_path, by_itself):
    tree = ProcessTree([sys.executable, "-c", PACK], tmp_path, os.environ)
    daemon = psutil.Process(int(tree.process.stdout.readline()))
    assert daemon.is_running()

    if by_itself:
        (tmp_path / "go").touch()
        assert tree.process.wait(60) == 5
    tree.end()

    assert eventually(lambda: not daemon.is_running())


def test_the_processes_and_the_workspace_go_when_comfy_test_is_killed(tmp_path):
    (locked := tmp_path / "workspace/.git").mkdir(parents=True)
    (locked / "object").touch(0o400)
    locked.chmod(0o500)
    with subprocess.Popen([sys.executable, "-c", COMFY_TEST, locked.parent], stdout=subprocess.PIPE) as started:
        owner, daemon = (psutil.Process(int(word)) for word in started.stdout.readline().split())
        owner.kill()

    assert eventually(lambda: not daemon.is_running())
    assert eventually(lambda: not locked.parent.exists())


def test_where_orphans_cannot_be_adopted_they_are_known_by_their_mark():
    command = [sys.executable, "-c", f"print(flush=True); {SLEEPER}"]
    ours, others = (psutil.Popen(command, env=os.environ | {reaper.MARK: m}, stdout=subprocess.PIPE) for m in "ab")
    try:
        assert ours.stdout.readline() and others.stdout.readline()
        assert reaper.marked("a", [ours, others]) == [ours]
    finally:
        for process in (ours, others):
            process.kill()
            process.communicate()
