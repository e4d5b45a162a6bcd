"""Checks what installing the pack did to the environment that ComfyUI and every other pack share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from comfy_test.analysis.requirements import RequirementLine, all_requirements, parse_requirement
from comfy_test.model.finding import Where, listed
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence

Changes = dict[str, tuple[str | None, str | None]]

_TRIPLE = ("torch", "torchvision", "torchaudio")
_OPENCV = ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless")


def changes_between(before: Mapping[str, str], after: Mapping[str, str]) -> Changes:
    """Return the old and the new version of each package that differs. None means not installed."""
    names = sorted({*before, *after})
    return {name: (before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)}


def describe(changes: Changes) -> str:
    """Format package changes for a message, such as `numpy 2.1.0 -> 1.26.4`."""
    return listed(f"{name} {old or '(none)'} -> {new or '(removed)'}" for name, (old, new) in changes.items())


def judge_changes(session: Session, changes: Changes) -> Iterator[Evidence]:
    """Yield findings for harmful changes: a replaced torch, downgrades, several OpenCVs, and new conflicts."""
    blame = _Blame(session, changes)
    replaced = {name: change for name, change in changes.items() if change[0]}
    if torch := {name: replaced.pop(name) for name in _TRIPLE if name in replaced}:
        why, where = next(filter(lambda found: found[1], map(blame.of, torch)), blame.of(next(iter(torch))))
        hint = "Don't pin torch: each user's build matches their GPU, and another breaks ComfyUI for them."
        yield Evidence("torch-replaced", f"The install replaced torch: {describe(torch)}, {why}.", hint, **where)
    if "numpy" in replaced and is_downgrade(*replaced["numpy"]):
        why, where = blame.of("numpy")
        message = f"The install downgraded {describe({'numpy': replaced.pop('numpy')})}, {why}."
        hint = "Remove that version limit if you can: every other pack shares this numpy."
        yield blame.weighed(Evidence("numpy-downgraded", message, hint, **where), ["numpy"])
    if lowered := {name: change for name, change in replaced.items() if change[1] is None or is_downgrade(*change)}:
        why, where = blame.of(next(iter(lowered)))
        message = f"The install downgraded or removed what ComfyUI had: {describe(lowered)}. "
        message += f"{next(iter(lowered))} changed {why}."
        yield blame.weighed(
            Evidence("packages-changed", message, "Loosen the requirement if you can.", **where), lowered
        )
    if len(variants := [name for name in _OPENCV if changes.get(name, (None, None))[1]]) > 1:
        _, where = blame.of(variants[-1])
        message = f"Several distributions own `cv2`: {listed(f'{name} ({blame.of(name)[0]})' for name in variants)}."
        hint = "These packages overwrite each other's files, so the last one installed wins. Depend on only one."
        yield Evidence("opencv-variants", message, hint, **where)
    if conflicts := session.target.check():
        message = f"`pip check` newly reports: {listed((line.removeprefix('The package ') for line in conflicts), 3)}."
        hint = "Loosen the requirement that causes the conflict, or the package with the unmet requirement may fail."
        yield Evidence("dependency-conflict", message, hint, detail="\n".join(conflicts))


def is_downgrade(old: str | None, new: str | None) -> bool:
    """Return whether `new` is a lower version than `old`. A missing or invalid version gives False."""
    try:
        return bool(old and new and Version(new) < Version(old))
    except InvalidVersion:
        return False


class _Blame:
    """Traces a changed package back to a line of the pack's requirements."""

    def __init__(self, session: Session, changes: Changes) -> None:
        self._changes = changes
        self._lines = {line.name: line for line in all_requirements(session.source) if line.name}
        self._has_script = "install.py" in session.source.files
        new = {name: found for name, found in session.target.distributions().items() if name in changes}
        self._requires = {
            name: [wanted for wanted in map(parse_requirement, found.requires or ()) if wanted]
            for name, found in new.items()
        }

    def of(self, package: str) -> tuple[str, Where]:
        if line := self._own_limit(package):
            return f"because of `{line.text}`", _place(line)
        if found := self._limit_of_a_dependency(package):
            line, name, wanted = found
            return f"because `{line.text}` leads to {name}, which requires {wanted.name}{wanted.specifier}", _place(
                line
            )
        return ("by install.py", {"file": "install.py"}) if self._has_script else ("through its requirements", {})

    def weighed(self, found: Evidence, packages: Iterable[str]) -> Evidence:
        """Return the evidence as harmless if each limit is that of a dependency which the pack does not pin."""
        limits = [None if self._own_limit(each) else self._limit_of_a_dependency(each) for each in packages]
        if all(each and not _is_pinned(each[0].requirement) for each in limits):
            return replace(found, effect="harmless", hint="The limit is a dependency's, and not one of the pack's own.")
        return found

    def _forces(self, package: str, wanted: Requirement | None) -> bool:
        old = self._changes[package][0]
        return old is None or wanted is None or bool(wanted.url) or not wanted.specifier.contains(old, True)

    def _own_limit(self, package: str) -> RequirementLine | None:
        line = self._lines.get(package)
        return line if line and self._forces(package, line.requirement) else None

    def _limit_of_a_dependency(self, package: str) -> tuple[RequirementLine, str, Requirement] | None:
        for name, requirements in self._requires.items():
            for wanted in (each for each in requirements if canonicalize_name(each.name) == package):
                if self._forces(package, wanted) and (line := self._root_of(name)):
                    return line, name, wanted
        return None

    def _root_of(self, package: str) -> RequirementLine | None:
        waiting = [package]
        for name in waiting:
            if name in self._lines:
                return self._lines[name]
            users = [
                user for user, wanted in self._requires.items() if name in {canonicalize_name(w.name) for w in wanted}
            ]
            waiting += [user for user in users if user not in waiting]
        return None


def _is_pinned(wanted: Requirement | None) -> bool:
    return wanted is None or bool(wanted.url) or any(each.operator in ("==", "===", "~=") for each in wanted.specifier)


def _place(line: RequirementLine) -> Where:
    return {"file": line.file, "line": line.line}
