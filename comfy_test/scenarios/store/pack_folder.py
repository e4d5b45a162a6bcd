"""Finds a scenario pack's folder, reads its scenarios.toml, and copies one version of it."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from comfy_test.analysis.source import PackSource
from comfy_test.errors import ConfigError
from comfy_test.host.pack.toml_tables import entry, read_toml, validated
from comfy_test.model.stored import refuse_later
from comfy_test.scenarios.model.pack import PACK_FILE, PACK_SCHEMA, Pack

MAX_BYTES = 500 * 2**20
MAX_FILES = 5000
_BASE_FILE = "extended-scenarios.toml"
"""The file name under which a pack's copy keeps the scenarios.toml of the pack that it extends."""
_TEST_FILE = re.compile(r"(test_.*|.*_test)\.(py|json)")
_STARTER = Path(__file__).with_name("starter")
_IGNORED_FOLDERS = ("__pycache__", "node_modules", "venv")


def find_pack(given: Path) -> Path:
    """Return a pack's folder, given that folder, its scenarios.toml, or the extension that has it in `scenarios/`."""
    path = given.expanduser().resolve()
    for folder in (path.parent,) if path.name == PACK_FILE else (path, path / "scenarios"):
        if (folder / PACK_FILE).is_file():
            return folder
    raise ConfigError(f"{path} is not a scenario pack: it has no {PACK_FILE}, and no scenarios/{PACK_FILE}.")


def extension_of(folder: Path) -> Path:
    """Return the folder of the node pack that a lane installs for this scenario pack."""
    for each in (folder.parent, folder):
        if (each / "__init__.py").is_file():
            return each
    raise ConfigError(
        f"A lane installs the extension that holds the scenario pack, and {folder.parent} has no __init__.py. "
        "Move the pack into the extension's folder, or name a running ComfyUI with --site."
    )


def names_of_extension(folder: Path) -> tuple[str, ...]:
    """Return the names under which ComfyUI may serve the extension's scripts: its folder's and its project's."""
    try:
        extension = extension_of(folder)
    except ConfigError:
        return ()
    project = PackSource(extension, ("pyproject.toml",) if (extension / "pyproject.toml").is_file() else ())
    return tuple(str(name).casefold() for name in (extension.name, project.setting("project", "name")) if name)


def read_pack(folder: Path) -> Pack:
    """Read and validate the scenarios.toml in a folder, with the keys of the pack that it extends."""
    own = _read_alone(folder / PACK_FILE)
    if not own.extends:
        return own
    base = _read_alone(folder / _BASE_FILE if (folder / _BASE_FILE).is_file() else _base_of(folder, own) / PACK_FILE)
    if base.extends:
        raise ConfigError(f"{folder / PACK_FILE} extends a pack that extends another. Name the first one instead.")
    given = {name: getattr(own, name) for name in own.model_fields_set}
    tables = {name: getattr(base, name) | value for name, value in given.items() if isinstance(value, dict)}
    return base.model_copy(update=given | tables)


def _read_alone(file: Path) -> Pack:
    table = read_toml(file)
    if isinstance(version := entry(table, "schema"), int):
        refuse_later(str(file), version, PACK_SCHEMA)
    return validated(Pack, table, file)


def _base_of(folder: Path, pack: Pack) -> Path:
    if not ((base := (folder / str(pack.extends)).resolve()) / PACK_FILE).is_file():
        raise ConfigError(f"{folder / PACK_FILE} extends {base}, which has no {PACK_FILE}.")
    return base


def _sources_of(folder: Path) -> dict[Path, tuple[Path, os.stat_result]]:
    """Map each path in a pack's copy to its source file, which is in the pack or in the pack that it extends."""
    own = {file: (folder / file, stat) for file, stat in files_of(folder)}
    if Path(_BASE_FILE) in own or not (pack := _read_alone(folder / PACK_FILE)).extends:
        return own
    base = _base_of(folder, pack)
    shared = {file: (base / file, stat) for file, stat in files_of(base) if not _TEST_FILE.fullmatch(file.name)}
    shared[Path(_BASE_FILE)] = shared[Path(PACK_FILE)]
    return shared | own


def write_starter(extension: Path) -> list[Path]:
    """Write a first scenario pack into an extension's folder, and return its files. No file is overwritten."""
    folder = (extension := extension.expanduser().resolve()) / "scenarios"
    if not (extension / "__init__.py").is_file():
        raise ConfigError(f"{extension} has no __init__.py. Name the folder of your extension.")
    files = {folder / each.name.removesuffix(".txt"): each for each in sorted(_STARTER.iterdir())}
    if taken := next((file for file in files if file.exists()), None):
        raise ConfigError(f"{taken} exists already, so nothing was written.")
    folder.mkdir(exist_ok=True)
    for file, template in files.items():
        title = json.dumps(extension.name, ensure_ascii=False)
        file.write_text(template.read_text("utf-8").replace('"TITLE"', title), "utf-8")
    return list(files)


def version_of(folder: Path) -> str:
    """Return a short hash that changes when any of the pack's files changes."""
    listing = [
        (str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in _sources_of(folder).values()
    ]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:12]


def copy_pack(folder: Path, into: Path) -> None:
    """Replace the folder `into` with a copy of the pack's files."""
    shutil.rmtree(into, ignore_errors=True)
    into.mkdir(parents=True)
    for file, (source, _) in _sources_of(folder).items():
        (into / file).parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(source, into / file)
        except OSError as error:
            raise ConfigError(f"{source} can't be copied: {error.strerror}.") from None


def files_of(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the relative path and the stat of each file of a pack. Raise ConfigError if the pack is too large."""
    count = size = 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        # A logs folder may lie in the pack.
        if {"progress.json", "pack"} <= {*names, *folders} or {"events.jsonl", "session.log"} <= {*names}:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if _belongs(Path(parent, name)))
        for file in sorted(Path(parent, name) for name in names if name[0] != "."):
            # pytest would import it, and it may be the extension's own, which needs ComfyUI.
            if file == folder / "__init__.py" or not file.is_file():
                continue
            try:
                stat = file.stat()
            except FileNotFoundError:  # An editor's temporary file exists only during a save.
                continue
            count, size = count + 1, size + stat.st_size
            if count > MAX_FILES or size > MAX_BYTES:
                raise ConfigError(
                    f"{folder} has over {MAX_FILES} files or {MAX_BYTES >> 20} MiB, and each run takes a copy. "
                    "Give the scenario pack a folder of its own."
                )
            yield file.relative_to(folder), stat


def _belongs(folder: Path) -> bool:
    """Return whether a subfolder is part of the pack. A linked folder is, unless the link makes a loop."""
    circles = folder.is_symlink() and any(each.resolve().is_relative_to(folder.resolve()) for each in folder.parents)
    return not (folder.name[0] == "." or folder.name in _IGNORED_FOLDERS or circles)
