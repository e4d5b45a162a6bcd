"""The Comfy Desktop that is installed on this machine: its program, and the installations that it has made."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from comfy_test.errors import BrokenError, unknown_name
from comfy_test.host.plan import native
from comfy_test.host.settings.env import value_of
from comfy_test.model.workflow import Json

NAME = "Comfy Desktop"
INSTALLATIONS = "installations.json"
_OWN_ID = "comfy-test"


def program() -> Path:
    """Return the path of the Desktop app's program, or raise BrokenError if it is not installed."""
    if named := value_of("DESKTOP_APP"):
        places = [Path(named).expanduser()]
    elif native.this_system() == "macos":
        places = [folder / f"{NAME}.app" for folder in (Path("/Applications"), Path.home() / "Applications")]
    else:
        roots = [Path(os.environ.get("LOCALAPPDATA", ""), "Programs"), Path(os.environ.get("PROGRAMFILES", ""))]
        places = [file for root in roots for depth in ("*", "*/*") for file in root.glob(f"Comfy{depth}/{NAME}.exe")]
    for place in places:
        if (file := place / "Contents/MacOS" / NAME if place.suffix == ".app" else place).is_file():
            return file.absolute()
    raise BrokenError(
        f"{NAME} is not {f'at {named}' if named else 'installed where it usually is'}. Install it from "
        "https://www.comfy.org/download, or name its program in COMFY_TEST_DESKTOP_APP."
    )


def installation(name: str | None) -> Json:
    """Return the record of the named installation, or else of the last one launched.

    Only a standalone installation counts, because only that kind has a Python to copy.
    """
    macos = native.this_system() == "macos"
    data = Path.home() / "Library/Application Support" if macos else Path(os.environ.get("APPDATA", ""))
    file = data / NAME / INSTALLATIONS
    try:
        records = json.loads(file.read_bytes()) if file.exists() else []
        usable = {str(record["name"]): record for record in records if _is_standalone(record)}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BrokenError(f"{file} can't be read as {NAME}'s list of installations: {error}.") from None
    if not usable:
        raise BrokenError(f"{NAME} has no standalone installation ({file}). Open it, create one, and run again.")
    if name is None:
        return dict(max(usable.values(), key=lambda record: record.get("lastLaunchedAt") or 0))
    for its_name, record in usable.items():
        if its_name.casefold() == name.strip().casefold():
            return dict(record)
    raise unknown_name("installation", name, usable)


def write_profile(folder: Path, record: Json, copy: Path, port: int, cpu: bool) -> None:
    """Write a --user-data-dir in which the app knows only the copy, launches it at once, and shares no folder."""
    given = re.sub(r"--(port|listen)([ =](?!-)\S+)?|--cpu(?!\S)", "", str(record.get("launchArgs", "")))
    own = {
        "id": _OWN_ID,
        "installPath": str(copy),
        "launchArgs": " ".join([*given.split(), "--port", str(port), *(["--cpu"] if cpu else [])]),
        "launchMode": "window",
        **dict.fromkeys(("useSharedModels", "useSharedInput", "useSharedOutput", "useSharedInputOutput"), False),
    }
    theirs = ("modelDirs", "modelDirsPrimary", "inputDir", "outputDir", "useSharedPaths", "pendingTemplateOpen")
    settings = {
        "autoLaunchOnStartup": _OWN_ID,
        "firstUseCompleted": True,
        "autoInstallUpdates": False,
        "telemetryEnabled": False,
    }
    folder.mkdir(parents=True)
    kept = {key: value for key, value in record.items() if key not in theirs}
    (folder / INSTALLATIONS).write_text(json.dumps([kept | own]), "utf-8")
    (folder / "settings.json").write_text(json.dumps(settings), "utf-8")


def _is_standalone(record: Json) -> bool:
    made_by_the_app = record.get("sourceId") == "standalone" and not record.get("adopted")
    return made_by_the_app and record.get("status") == "installed" and Path(record["installPath"], "ComfyUI").is_dir()
