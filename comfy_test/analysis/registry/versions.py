"""Reads which versions of ComfyUI, Python and the frontend a pack supports, and compares them with a lane's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from comfy_test.analysis.registry.objection import PYPROJECT, Objection, line_of
from comfy_test.analysis.source import PackSource

FRONTEND = "comfyui-frontend-package"
_KEYS = {"ComfyUI": "requires-comfyui", "Python": "requires-python", "the frontend": FRONTEND}
_FLAGS = {"ComfyUI": "--comfyui-version", "Python": "--python", "the frontend": "--frontend-version"}
_CLAUSE = re.compile(r"\s*(?P<operator>[<>=!~]*)\s*(?P<version>\S+)\s*")
_OPERATORS = {"": "==", "=": "==", "<>": "!="}
"""The Registry's operators that Python's version specifiers spell in another way."""
_PUBLISHED_OPERATORS = (*_OPERATORS, "==", "!=", "~=", "<", "<=", ">", ">=")
_PUBLISHED_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z]+)?")


def declared_ranges(source: PackSource) -> dict[str, str]:
    """Return the version ranges in pyproject.toml, under the keys `ComfyUI`, `Python` and `the frontend`."""
    dependencies = source.setting("project", "dependencies")
    lines = map(str, dependencies if isinstance(dependencies, list) else ())
    ranges = {
        "ComfyUI": source.setting("tool", "comfy", "requires-comfyui"),
        "Python": source.setting("project", "requires-python"),
        "the frontend": next((line.removeprefix(FRONTEND) for line in lines if line.startswith(FRONTEND)), None),
    }
    return {name: str(text).strip() for name, text in ranges.items() if text and str(text).strip()}


def lowest_allowed(declared: str) -> str | None:
    """Return the lowest X.Y.Z that a range allows, or None if it has no lower end."""
    allowed, candidates = _specifiers(declared), []
    for clause in allowed or ():
        if clause.operator in (">=", ">", "==", "~="):
            major, minor, patch = (*Version(clause.version.removesuffix(".*")).release, 0, 0)[:3]
            candidates += [Version(f"{major}.{minor}.{patch + step}") for step in (0, 1)]
    return str(min(fitting)) if allowed and (fitting := list(allowed.filter(candidates))) else None


def version_objections(source: PackSource, in_lane: Mapping[str, str | None]) -> Iterator[Objection]:
    """Yield an objection for each range that publishing would drop, and for each that excludes the lane's version."""
    for name, declared in declared_ranges(source).items():
        key, allowed = _KEYS[name], _specifiers(declared)
        line, version = line_of(source, key), in_lane.get(name)
        if allowed is None or (name != "Python" and not _is_published(declared)):
            message = f'`{key}` is "{declared}", which is no range that '
            message += "installers can read." if name == "Python" else "`comfy node publish` passes on to the Registry."
            hint = 'Write each version with three numbers, as in ">=1.2.0,<2.0.0".'
            yield Objection("registry-metadata", message, hint, PYPROJECT, line, tolerated=True)
        if allowed is not None and version and not _allows(allowed, version):
            message = f'The lane has {name} {version}, and the pack declares "{declared}" as `{key}`.'
            hint = f"Widen the range if the pack works here. Otherwise test a version inside it, with {_FLAGS[name]}."
            yield Objection("version-not-supported", message, hint, PYPROJECT, line)


def _clauses(declared: str) -> list[re.Match[str] | None]:
    """Return the operator and the version of each clause in a range, or None for a clause that can't be read."""
    return [_CLAUSE.fullmatch(part) for part in declared.split(",") if part.strip()]


def _specifiers(declared: str) -> SpecifierSet | None:
    """Return a version range in the form of `packaging`, or None if it can't be read."""
    clauses = _clauses(declared)
    spelled = [_OPERATORS.get(each["operator"], each["operator"]) + each["version"] for each in clauses if each]
    try:
        return SpecifierSet(",".join(spelled)) if all(clauses) else None
    except InvalidSpecifier:
        return None


def _is_published(declared: str) -> bool:
    """Return whether `comfy node publish` passes a range on to the Registry."""
    return all(
        c and c["operator"] in _PUBLISHED_OPERATORS and _PUBLISHED_VERSION.fullmatch(c["version"])
        for c in _clauses(declared)
    )


def _allows(allowed: SpecifierSet, version: str) -> bool:
    try:
        return allowed.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return True
