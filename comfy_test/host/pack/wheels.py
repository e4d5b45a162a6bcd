"""The user's folder of wheels."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from comfy_test.host.pack.kept import SOURCE

KEPT_WHEELS = f"{SOURCE}/wheels"


def wheels_in(folder: Path | None) -> dict[Path, str]:
    """Each wheel's `name==version`."""
    found = {}
    for file in sorted(folder.glob("*.whl")) if folder else ():
        with suppress(InvalidWheelFilename):
            name, version, *_ = parse_wheel_filename(file.name)
            found[file] = f"{name}=={version}"
    return found


def keep_wheels(folder: Path | None, packages: Mapping[str, str], lane_folder: Path, every: bool = False) -> None:
    """Those that the run installed, or `every` one where that is not on record. No index could supply them again."""
    installed = {f"{name}=={version}" for name, version in packages.items()}
    for file, release in wheels_in(folder).items():
        if every or release in installed:
            (lane_folder / KEPT_WHEELS).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, lane_folder / KEPT_WHEELS / file.name)
