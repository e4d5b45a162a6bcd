"""Estimates of how likely a change is to matter, from its kind alone."""

from __future__ import annotations

from packaging.version import InvalidVersion, Version

from comfy_test.host.features.diff.inputs import NOT_INSTALLED
from comfy_test.host.features.diff.model import Input, Kind
from comfy_test.host.features.diff.run import Run

Prior = tuple[int, str]
"""A weight, and the reason for it."""

_BY_KIND: dict[Kind, Prior] = {
    "pack": (50, "The pack's files changed."),
    "comfyui": (46, "The pack runs on another ComfyUI."),
    "peer": (34, "It shares ComfyUI and its packages with the pack."),
    "graph": (26, "The workflow was edited."),
    "node": (26, "The node's inputs or outputs changed."),
    "frontend": (25, "It loads the workflows and runs the pack's scripts."),
    "setting": (24, "The run was set up differently."),
    "model": (20, "The workflows used different model files."),
    "seed": (19, "The workflows drew other random numbers."),
    "tool": (9, "Its checks may differ."),
    "hardware": (6, "It can change times, and the last digits of outputs."),
    "image": (5, "System libraries or the browser may differ."),
}
_RUNS = (".py", ".js", ".mjs", "requirements.txt", ".toml")
_FIRST_CALENDAR_VERSION = 1900


def prior_of(change: Input, a: Run, b: Run) -> Prior:
    """Return the weight of a changed input when there is no evidence, and the reason for that weight."""
    match change.kind:
        case "package":
            return _package(change, a, b)
        case "python" if _series(change.before) != _series(change.after):
            return 47, "A different Python has a different standard library and different wheels."
        case "python":
            return 8, "A patch release."
        case "graph" if b.workflows.get(change.name) == "pass" and b.lock.verdict == "failed":
            return 3, "The workflow was edited, and it passes."
        case "file":
            return (23, "It is part of the pack's code.") if change.name.endswith(_RUNS) else (2, "It is not code.")
        case "pack" if a.lock.pack and b.lock.pack and a.lock.pack.content_hash == b.lock.pack.content_hash:
            return 1, "Another commit, with the same files."
    return _BY_KIND[change.kind]


def _package(change: Input, a: Run, b: Run) -> Prior:
    weight, what = _step(change.before, change.after)
    gone = change.after is None
    if any(run.copy and change.name in run.copy.required for run in (a, b)):
        return weight + 28, f"{what}; the pack {'required' if gone else 'requires'} it."
    if a.brought(change.name) or b.brought(change.name):
        return weight + 20, f"{what}; the pack's install {'brought' if gone else 'brings'} it."
    return weight, f"{what}; it {'came' if gone else 'comes'} with ComfyUI."


def _step(before: str | None, after: str | None) -> Prior:
    if NOT_INSTALLED in (before, after):
        return 42, "One install ended without it"
    # A package that is added or removed usually follows from another package's new release.
    if before is None or after is None:
        return (10, "New") if before is None else (12, "No longer installed")
    try:
        old, new = Version(before.partition(" ")[0]), Version(after.partition(" ")[0])
    except InvalidVersion:
        return 22, "Another release"
    way = "downgrade" if new < old else "upgrade"
    if old.public == new.public:
        return 22, "Another build of the same version"
    if min(old.major, new.major) >= _FIRST_CALENDAR_VERSION:
        return 14, f"A dated {way}"
    if old.major != new.major:
        return 42, f"A major {way}"
    if old.minor != new.minor:
        return (22, f"A minor {way}") if old.major else (30, f"A minor {way} before 1.0")
    return 15, f"A patch {way}"


def _series(version: str | None) -> list[str]:
    return (version or "").split(".")[:2]
