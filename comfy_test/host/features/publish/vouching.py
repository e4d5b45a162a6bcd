"""The rule for whether a run fully tests a commit: a fresh install, all checks, and exactly that commit's files.

`publish`, `gate`, `promote` and the badge all use this rule. Any other run is still shown, as `partial`.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from comfy_test.errors import ConfigError
from comfy_test.host.pack.config import levels_in
from comfy_test.model.config import plain_key
from comfy_test.model.finding import listed
from comfy_test.model.levels import SELF_ADDING_LEVELS
from comfy_test.model.lock import LOCK, Lock, Settings

_NOT_FRESH = {
    "watch": "This run used --watch, with no fresh install.",
    "attach": "This run used a server that was already up, which may have had different code.",
}


def shortfall_of(results: dict[str, Any], lane_folder: Path) -> str | None:
    """Return why a run does not fully test its commit, or None if it does.

    A run of comfy-test 0.4 has no lock, so only its results are checked.
    """
    provenance = results.get("provenance") or {}
    if not results.get("commit_hash"):
        return "This run tested a folder with no commit."
    if provenance.get("uncommitted_changes"):
        return "The pack had uncommitted changes during this run."
    if reason := _NOT_FRESH.get(str(provenance.get("install_mode"))):
        return reason
    if results.get("replay"):
        return "This run is a replay, with the packages and the ComfyUI of an earlier run."
    if not (lane_folder / LOCK).is_file():
        return None
    try:
        lock = Lock.model_validate_json((lane_folder / LOCK).read_bytes())
        if lock.comfyui and lock.comfyui.stand_in:
            return "The ComfyUI that it asked for could not be looked up, and an earlier one took its place."
        return _narrowing(lock.settings) if lock.settings else None
    except (ValidationError, ConfigError):
        return f"This run's {LOCK} can't be read, so what the run skipped is not known."


def _narrowing(settings: Settings) -> str | None:
    """Return a sentence about the checks of the config that flags or variables left out, if there are any."""
    if settings.only_workflow:
        return "This run is partial: --workflow chose among the workflows."
    if not (settings.consumer_workflows and settings.developer_workflows):
        return "This run is partial: COMFY_TEST_RUN_CONSUMER or COMFY_TEST_RUN_DEV left out workflows."
    if settings.update_goldens:
        return "This run used --update-goldens, which accepts any output."
    config = settings.config
    asked = (
        *levels_in(config.get("levels"), bool(config.get("custom"))),
        *(["neighbours"] if config.get("neighbours") else []),
    )
    # `exercise` was no default level of earlier releases, and is none on a lane with `skip_workflow`.
    excused: tuple[str, ...] = () if settings.exercise_left_out or config.get("levels") else ("exercise",)
    # `registry`, `upgrade` and `pytest` give errors only if the config names them, so otherwise a run may lack them.
    named = set(map(plain_key, config.get("levels") or ()))
    excused += tuple(level for level in SELF_ADDING_LEVELS if level not in named)
    if left_out := [level for level in dict.fromkeys(asked) if level not in (*settings.levels, *excused)]:
        return f"This run is partial: a flag left out these levels of the config: {listed(left_out)}."
    return None
