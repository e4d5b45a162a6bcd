"""The clues that connect a change in the outcome to a changed input.

This includes finding the names of packages in a text. All such names are in canonical form.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from comfy_test.analysis.distributions import DISTRIBUTIONS
from comfy_test.host.features.diff.model import FindingChange, Input, Kind, OutcomeChanges
from comfy_test.host.features.diff.outcome import SEVERITY_RANK
from comfy_test.host.features.diff.run import Run
from comfy_test.model.finding import Finding
from comfy_test.model.levels import LEVELS

_FRAME = re.compile(r'^\s*File "([^"]+)"', re.MULTILINE)
_SCRIPT_CODES = ("js-", "frontend-")
_BY_CODE: dict[str, tuple[tuple[Kind, str], ...]] = {
    "core-import-moved": (("comfyui", "ComfyUI"),),
    "core-call-moved": (("comfyui", "ComfyUI"),),
    "missing-system-lib": (("image", "debian_packages"), ("setting", "lane")),
    "needs-compiler": (("image", "debian_packages"), ("python", "Python")),
    "cuda-assumed": (("hardware", "cuda"), ("setting", "lane")),
    "out-of-memory": (("setting", "memory_bytes"),),
    "node-hangs": (("setting", "timeout"),),
    "frontend-hangs": (("setting", "browser_seconds"),),
    "folder-name-assumed": (("setting", "install_as"), ("setting", "pack folder")),
    "submodule-missing": (("setting", "install_as"),),
}
"""The inputs that a finding's code alone points at."""
_WORD = re.compile(r"(?<![\w./\\-])[A-Za-z_][\w-]*(?:\.[A-Za-z_][\w-]*)*")
_AS_CODE = re.compile(r"""['"`(\[]|[=<>~!]=|[<>]\d| v?\d+\.\d""")
_FILE = re.compile(r"\.(py|m?js|json|txt|toml|log|png)$")
_INSTALLED = re.compile(r"(?:site|dist)-packages[/\\](\w+)(?:[/\\](\w+))?")
_NAME_AFFIXES = re.compile(r"^python-|^py(?=...)-?|(-(python|py|headless|contrib|gpu|cpu|core|binary|nightly|torch))+$")


@dataclass(frozen=True)
class Clue:
    """A sign in a run's outcome that certain inputs may be the cause."""

    kind: Kind
    names: frozenset[str] | None
    """The names of the inputs, or None for any input of this kind."""
    strength: int
    reason: str

    def points_at(self, change: Input) -> bool:
        """Return whether this clue is about the changed input."""
        if self.kind != change.kind or self.names is None:
            return self.kind == change.kind
        if change.kind == "package":
            return not self.names.isdisjoint(spellings(change.name))
        return (canonicalize_name(change.name) if change.kind == "peer" else change.name) in self.names


def clues_in(outcome: OutcomeChanges, a: Run, b: Run) -> list[Clue]:
    """Return the clues in the changed findings, verdict and outputs."""
    clues = [clue for symptom in _most_severe(outcome.findings) for clue in _of_finding(symptom, a, b)]
    if any(_severity_rank(change)[0] == SEVERITY_RANK["error"] for change in outcome.findings):
        return clues
    if {a.lock.verdict, b.lock.verdict} == {"passed", "failed"}:
        clues.append(_clue("setting", {"strict", "config.strict"}, 300, "It decides whether warnings fail the run."))
    if differing := {change.name.rpartition("/")[0] for change in outcome.outputs}:
        clues.append(_clue("graph", differing, 130, "That workflow's outputs differ."))
        clues.append(_clue("seed", None, 120, "Outputs differ, and they follow the seed."))
        clues.append(_clue("model", None, 110, "Outputs differ, and they follow the models."))
    return clues


def _most_severe(findings: tuple[FindingChange, ...]) -> list[FindingChange]:
    """Return the most severe changes. A warning that came with an error would lead away from the error's cause."""
    worst = max(map(_severity_rank, findings), default=None)
    return [change for change in findings if _severity_rank(change) == worst]


def _severity_rank(change: FindingChange) -> tuple[int, bool]:
    before, after = SEVERITY_RANK[change.before], SEVERITY_RANK[change.after]
    return max(before, after), after > before


def _of_finding(symptom: FindingChange, a: Run, b: Run) -> Iterator[Clue]:
    found = symptom.finding
    it = {"new": "the new `{}`", "gone": "the `{}` that is gone", "severity": "`{}`"}[symptom.change].format(found.code)
    wording, detail = f"{found.message}\n{found.hint}", found.detail or ""
    if symptom.change == "severity":
        yield _clue("setting", {"config.ignore"}, 250, f"This setting decides the severity of {it}.")
    if (
        symptom.change == "new"
        and a.lock.settings
        and found.level in LEVELS.keys() - {*a.lock.settings.levels, *a.levels}
    ):
        yield _clue("setting", {"levels"}, 300, f"Only B has the level {found.level}, which reports {it}.")
    if found.file:
        yield _clue("file", {found.file}, 170, f"This file is the place of {it}.")
    if _from_source_alone(found):
        yield _clue("pack", None, 100, f"Only the pack's source decides {it}.")
        return
    for kind, name in _BY_CODE.get(found.code, ()):
        yield _clue(kind, {name}, 250, f"Such a change is the usual cause of {it}.")
    if found.code.startswith(_SCRIPT_CODES) or (found.file or "").endswith((".js", ".mjs")):
        yield _clue("frontend", None, 160, f"The pack's scripts run in the frontend, and {it} is about a script.")
    nodes = {found.node} if found.node else {node for node in a.lock.nodes if node in _WORD.findall(found.message)}
    yield _clue("node", nodes, 260, f"Its definition no longer fits saved workflows, and it is the node of {it}.")
    if found.workflow:
        yield _clue("graph", {found.workflow}, 90, f"This is the workflow of {it}.")
    yield _clue("peer", words_in(wording) | _peers_in(detail), 140, f"This name appears in {it}.")
    models = {path for path in (*a.lock.models, *b.lock.models) if path.rpartition("/")[2] in wording}
    yield _clue("model", models, 200, f"This name appears in {it}.")
    yield _clue("package", code_in(wording) | installed_in(wording), 210, f"This name appears in {it}.")
    yield _clue("package", words_in(wording), 110, f"This name appears in {it}.")
    yield from _of_traceback(detail, it)
    copy = (a if symptom.change == "gone" else b).copy
    if copy and found.file and found.file in copy.imports:
        imported = {root for module in copy.imports[found.file] for root in roots(module)}
        yield _clue("package", imported, 60, f"{found.file} imports this package, and is the place of {it}.")


def _of_traceback(detail: str, it: str) -> Iterator[Clue]:
    frames = _FRAME.findall(detail)
    innermost = frames[-1] if frames else ""
    yield _clue("package", installed_in(innermost), 140, f"The traceback of {it} ends in this package.")
    yield _clue("package", code_in(detail), 100, f"This name appears in the detail of {it}.")
    yield _clue("package", installed_in(detail), 90, f"The traceback of {it} passes through this package.")
    yield _clue("file", set(frames), 100, f"The traceback of {it} passes through this file.")
    # Every traceback starts in ComfyUI, so only its last frame is evidence against ComfyUI.
    if "ComfyUI" in innermost.split("/") and not (installed_in(innermost) or _peers_in(innermost)):
        yield _clue("comfyui", None, 120, f"The traceback of {it} ends in ComfyUI.")


def _peers_in(text: str) -> set[str]:
    return {canonicalize_name(folder) for folder in re.findall(r"custom_nodes/([^/\n]+)/", text)}


def _from_source_alone(found: Finding) -> bool:
    level = LEVELS.get(found.level)
    return level is not None and not (level.needs or level.provides)


def _clue(kind: Kind, names: set[str] | None, strength: int, reason: str) -> Clue:
    return Clue(kind, None if names is None else frozenset(names), strength, reason)


def spellings(distribution: str) -> set[str]:
    """Return the names by which a text may mention a distribution, including those of its modules."""
    name = canonicalize_name(distribution)
    modules = (module for module, known in DISTRIBUTIONS.items() if _bare(known.partition("<")[0]) == _bare(name))
    return {name, _bare(name), name.replace("-", ""), *map(canonicalize_name, modules)}


def _bare(distribution: str) -> str:
    return _NAME_AFFIXES.sub("", canonicalize_name(distribution))


def roots(module: str) -> set[str]:
    """Return the prefixes of a dotted name that may name a distribution: `a.b.c` gives `a` and `a-b`."""
    parts = module.split(".")
    return {canonicalize_name(parts[0]), canonicalize_name(".".join(parts[:2]))}


def words_in(text: str) -> set[str]:
    """Return every word of a text that may name a distribution."""
    return {root for word in _words(text) for root in roots(word[0])}


def code_in(text: str) -> set[str]:
    """Return the words that are written like a module or a requirement.

    A bare word such as `requests` or `click` may be ordinary English, so it is left out.
    """
    coded = (word[0] for word in _words(text) if "." in word[0] or _AS_CODE.match(text, word.end()))
    return {root for word in coded for root in roots(word)}


def installed_in(text: str) -> set[str]:
    """Return the installed packages whose files `text` names."""
    return {root for parts in _INSTALLED.findall(text) for root in roots(".".join(filter(None, parts)))}


def _words(text: str) -> Iterator[re.Match[str]]:
    return (word for word in _WORD.finditer(text) if not _FILE.search(word[0]))
