"""A portable lane's base, on Windows itself: the release's bundle, with its own Python and ComfyUI."""

from __future__ import annotations

import json
from pathlib import Path

from comfy_test.host.images.catalogue import ImageRecord
from comfy_test.host.images.comfyui import LATEST
from comfy_test.host.images.portable import find_bundle
from comfy_test.host.images.wanted import Wanted
from comfy_test.host.journal import Journal
from comfy_test.host.native import store
from comfy_test.host.native.base import BASELINE, BUILD_LOG, RECIPE, Base, described
from comfy_test.host.native.baseline import record_baseline
from comfy_test.host.native.commands import Commands
from comfy_test.host.native.pythons import find_python, runner_on
from comfy_test.host.sources import cache_folder

_PARTS = ("python_embeded", "ComfyUI")
_PYTHON = Path("python_embeded/python.exe")


def bundle_for(wanted: Wanted, journal: Journal) -> Base:
    bundle = find_bundle(wanted.portable_version, wanted.sources, journal, wanted.refresh)
    commands = Commands(cache_folder(), wanted.sources, journal)

    def make(folder: Path) -> None:
        journal.step("Booting the bundle with no pack, once")
        for part in _PARTS:
            store.copy(bundle.folder / part, folder / part, commands)
        record_baseline(folder / _PYTHON, folder / "ComfyUI", folder / BASELINE, commands, journal)
        (folder / BUILD_LOG).write_text(f"## unpack the portable bundle\n{bundle.source}\n", "utf-8")

    folder = store.stored(f"portable:{bundle.identity[:16]}", make, journal)
    record = ImageRecord(
        recipe=RECIPE,
        torch_build=wanted.lane.torch_build,
        torch=LATEST,
        python=None,
        sources={},
        comfyui_source=bundle.source,
        comfyui_commit=None,
        comfyui_date=None,
        comfyui_hash=bundle.identity,
        base=folder.name,
        requirements=folder.name,
    )
    # The bundle's Python can't make a venv, so the runner gets another of its version.
    version = ".".join(json.loads((folder / BASELINE).read_bytes())["python"].split(".")[:2])
    runner = runner_on(find_python(version, commands, journal), commands, journal)
    return Base(described(folder, record, wanted), tuple(folder / part for part in _PARTS), _PYTHON, folder, runner)
