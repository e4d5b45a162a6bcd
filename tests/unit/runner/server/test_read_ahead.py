"""The image records which parts of its libraries a boot uses, and the runner asks the kernel for those."""

import json
import os
import runpy
import sys
from pathlib import Path

import pytest

from comfy_test.host.settings.data import ROOT
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.read_ahead import read_ahead

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only a Linux image has the record.")


def test_each_recorded_chunk_is_asked_for_although_a_library_is_gone(tmp_path, monkeypatch):
    used = runpy.run_path(str(ROOT / "dockerfiles/baseline.py"))["used_chunks"](os.getpid())
    libc = next(file for file in used if Path(file).name.startswith("libc.so"))
    libraries = {str(tmp_path / "gone.so"): [0], libc: used[libc]}
    (tmp_path / "bundle.json").write_text(json.dumps({"schema": 1, "files": {}, "libraries": libraries}))
    asked = []
    monkeypatch.setattr(os, "posix_fadvise", lambda _file, offset, size, _advice: asked.append((offset, size)))

    read_ahead(tmp_path / "bundle.bin")

    assert wait_until(lambda: len(asked) == len(used[libc]), 10)
    assert asked[0][0] == 0  # The loader has read the library's header.
    assert all(offset % size == 0 and offset < Path(libc).stat().st_size for offset, size in asked)
