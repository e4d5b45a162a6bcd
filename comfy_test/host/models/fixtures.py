"""The small models that a pack ships and names with `path` under [test.models]."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.io.files import file_digest
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.files import is_lfs_pointer
from comfy_test.model.config import ModelConfig


def fixtures_of(models: Mapping[str, ModelConfig], pack: Checkout) -> dict[str, str]:
    """Return the pack's file for each model that has a `path`. Raise ConfigError if a lane can't use one."""
    fixtures = {}
    for name, model in models.items():
        if model.path:
            fixtures[name] = posixpath.normpath(model.path.replace("\\", "/"))
            if problem := _problem_with(fixtures[name], model.sha256, pack):
                raise ConfigError(f"Under [test.models], {name} has the path '{model.path}'. {problem}")
    return fixtures


def _problem_with(path: str, sha256: str | None, pack: Checkout) -> str | None:
    if PureWindowsPath(path).anchor or path.split("/")[0] == "..":
        return "That is outside the pack. Give a path from the pack's root, or bring the model with --models."
    file = pack.root / path
    if path not in pack.source.files:
        return _why_not_sent(path, pack)
    if is_lfs_pointer(file):
        return "That file is a Git LFS pointer. Run `git lfs pull`, or commit the file without Git LFS."
    if sha256 and sha256 != (digest := file_digest(file)):
        return f"That file's SHA-256 is {digest}, not the declared {sha256}. Correct `sha256`, or remove it."
    return None


def _why_not_sent(path: str, pack: Checkout) -> str:
    file = pack.root / path
    if "\0" in path or not os.path.lexists(file):
        return str(unknown_name("file", path, pack.source.files))
    if not (real := Path(os.path.realpath(file))).is_relative_to(pack.root):
        return "A link leads from there out of the pack. Copy the file into the pack."
    if real.is_dir():
        return "That is a folder. Name one file in each entry."
    if real != file:
        return "A link leads from there to another place in the pack. Name the file itself."
    return "The lane does not get that file, as git ignores it or it is large and untracked. Add it with `git add -f`."
