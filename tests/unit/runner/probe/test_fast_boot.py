"""In a process of its own, since the collector and audit hooks are the whole interpreter's."""

import subprocess
import sys

from tests.unit.host.samples import write

BOOT = """
import gc, pathlib, sys
from comfy_test.runner.probe.fast_boot import DeferredGc

watching = []
head_start = DeferredGc(pathlib.Path(sys.argv[1]), lambda: watching.append(True))
comfyuis_own = [object()]
print(gc.isenabled(), len(watching))
head_start.end()
head_start.end()
packs_own, frozen = [[] for _ in range(1000)], gc.get_freeze_count()
with head_start.ending({}):
    is_frozen = gc.get_freeze_count() > frozen
print(gc.isenabled(), len(watching), {id(comfyuis_own), id(packs_own)} <= set(map(id, gc.get_objects())), is_frozen)
"""


def boot(packs):
    return subprocess.check_output([sys.executable, "-c", BOOT, packs], text=True).splitlines()


def test_a_pack_finds_the_collector_on_and_the_whole_heap_in_it(tmp_path):
    assert boot(write(tmp_path, {"Pack/__init__.py": ""})) == ["False 0", "True 1 True True"]


def test_a_prestartup_script_is_watched_from_the_start(tmp_path):
    assert boot(write(tmp_path, {"Pack/prestartup_script.py": ""})) == ["True 1", "True 1 True False"]
