"""A scenario pack for the tiny site, and the command line as a user runs it."""

import json
import os
import shutil
import subprocess
import sys
import time
from textwrap import dedent

from comfy_test.scenarios.store.runs import runs_in
from tests.scenarios.tiny_site import EXAMPLE

PATIENCE = 240
WITH_LIBRARY = """
setup = "hooks:setup"
[library]
hooks = "backups"
known = "known.json"
"""
_HOOKS = """
def setup(site):
    site.post("assistant/configure", {"allow_delete": False, "model": "the run's"})
    site.fact("resumed", site.resumed)
"""
_GATE = """
import pathlib, time

def wait_at(name):
    pathlib.Path({folder!r}, name + ".reached").touch()
    while not pathlib.Path({folder!r}, name + ".open").exists():
        time.sleep(0.02)
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)
    return value


class Bench:
    def __init__(self, folder, address):
        self.folder, self.address = folder, address
        self.pack, self.logs = folder / "my pack", folder / "logs"
        self._started = []
        self.pack.mkdir()
        for name in ("backups.py", "known.json"):
            shutil.copy(EXAMPLE / "scenarios" / name, self.pack)
        self.write("hooks.py", _HOOKS)
        self.write("gate.py", _GATE.format(folder=str(folder)))
        self.declare("")

    def write(self, name, text):
        (self.pack / name).write_text(dedent(text), "utf-8")

    def declare(self, text):
        self.write("scenarios.toml", f'title = "Tiny"\nsite = "{self.address}"\n{dedent(text)}')

    def start(self, *arguments, **variables):
        command = [sys.executable, "-m", "comfy_test", "scenario", *map(str, arguments)]
        own = {name: value for name, value in os.environ.items() if not name.startswith("COMFY_TEST_")}
        environment = own | {"HOME": str(self.folder), "COMFY_TEST_LOGS_DIR": str(self.logs)} | variables
        pipe = subprocess.PIPE
        self._started.append(subprocess.Popen(command, stdout=pipe, stderr=pipe, env=environment, encoding="utf-8"))
        return self._started[-1]

    def finish(self, process, code=0):
        """What it printed: standard output, and then standard error."""
        said = process.communicate(timeout=PATIENCE)
        assert process.returncode == code, said
        return said

    def do(self, *arguments, code=0, **variables):
        return "".join(self.finish(self.start(*arguments, **variables), code))

    def json(self, *arguments, code=0):
        return json.loads(self.finish(self.start(*arguments, "--json"), code)[0])

    def task(self, name, code=0):
        return self.do("task", self.pack, name, code=code)

    def delete_every_backup(self):
        self.do("task", self.pack, "clean-up", "--delete", self.task("clean-up").split()[-1])

    @property
    def run(self):
        return until(lambda: runs_in(self.logs))[0]

    def statuses(self):
        return {key: attempt.status for key, attempt in self.run.attempts().items()}

    def reach(self, gate):
        until((self.folder / f"{gate}.reached").exists)

    def open(self, gate):
        (self.folder / f"{gate}.open").touch()

    def wait_for_state(self, state):
        until(lambda: self.run.progress().state == state)

    def close(self):
        for process in self._started:
            if process.returncode is None:
                process.kill()
                process.communicate()
