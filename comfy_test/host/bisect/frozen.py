"""A copy of the pack and its config, so that each step tests the same whatever is saved meanwhile."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from comfy_test.host.git import Git
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.files import list_files
from comfy_test.host.pack.kept import keep
from comfy_test.host.request import Request


def frozen(request: Request, pack: Checkout, scratch: Path, git: Git) -> tuple[Request, Checkout]:
    # With its origin, a large pack would not be copied.
    copy = replace(keep(replace(pack, origin=None), scratch.resolve()), origin=pack.origin)
    # A config that git ignores doesn't go into the lane, but it is still read.
    _copy(pack.root, (file.name for file in pack.root.glob("*.toml") if file.is_file()), copy.root)
    if request.config is None or not request.config.is_file():
        return request, copy
    config = request.config.resolve()
    if config.parent == pack.root:
        folder, beside = copy.root, []
    else:  # Workflows are looked for beside it.
        paths = list_files(config.parent, git, [request.logs, scratch.resolve()], request.max_pack_bytes).paths
        folder, beside = scratch / "config", [path for path in paths if path.lower().endswith(".json")]
    _copy(config.parent, [config.name, *beside], folder)
    return replace(request, config=folder / config.name), copy


def _copy(root: Path, names: Iterable[str], into: Path) -> None:
    for name in names:
        if not (into / name).exists():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, into / name)
