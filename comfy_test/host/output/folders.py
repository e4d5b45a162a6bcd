"""<logs>/<pack>-<YYYYMMDD-HHMM>/<branch>/<lane>/"""

from __future__ import annotations

import re
from datetime import datetime
from itertools import count
from pathlib import Path

from comfy_test.errors import ConfigError


def claim_run_folder(logs: Path, pack: str, branch: str | None, now: datetime) -> Path:
    """Makes the folder that holds a run's lanes. Runs of one minute get `-2`, `-3` and so on."""
    stem = f"{_one_name(pack.removeprefix('ComfyUI-') or pack)}-{now:%Y%m%d-%H%M}"
    try:
        logs.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            run = logs / (stem if number == 1 else f"{stem}-{number}")
            try:
                run.mkdir(mode=0o700)  # It holds a copy of the pack, with its uncommitted work.
                break
            except FileExistsError:
                continue
    except OSError as error:
        raise ConfigError(
            f"The logs folder {logs} can't be written: {error.strerror}. Name another with --logs."
        ) from None
    return run / branch_folder_name(branch or "local")


def branch_folder_name(branch: str) -> str:
    """A branch is one folder, in a run and on a published site."""
    return re.sub(r"\s", "-", _one_name(branch))


def _one_name(text: str) -> str:
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.+|\.+$', "-", text)
