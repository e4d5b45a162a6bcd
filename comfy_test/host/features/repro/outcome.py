"""Compares a run with the bug report: whether it failed in the same way, and how the two machines differ."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from comfy_test.host.features.repro.report import BugReport
from comfy_test.host.features.repro.resolver import pinned_packages, reported_arguments
from comfy_test.model.finding import Finding, counted, listed
from comfy_test.model.result import TestResult

Answer = Literal["reproduced", "fails", "fails differently", "not reproduced", "not run"]
_SYSTEMS = {"nt": "Windows", "win32": "Windows", "windows": "Windows", "darwin": "macOS"}
_LAUNCH_FLAGS = ("--listen", "--port", "--auto-launch", "--disable-auto-launch", "--windows-standalone-build")
"""ComfyUI's flags that only say where it listens or how it is launched. Leaving them out changes no result."""
_PLACE = re.compile(r"\([^()]*, line \d+\)$")
"""The file and line at the end of a SyntaxError's message. A finding has them in its own fields instead."""
_COMPARED_LETTERS = 60


@dataclass(frozen=True)
class ReproOutcome:
    """What a lane's run says about a bug report."""

    answer: Answer
    sentence: str
    unmatched: tuple[str, ...]
    """The ways in which the lane differed from the user's machine."""
    smallest: str | None
    """The path, in the lane's folder, of the smallest workflow that still fails."""


def outcome_of(report: BugReport, results: TestResult, arguments: Sequence[str]) -> ReproOutcome:
    """Compare a lane's results with the bug report. `arguments` are those that ComfyUI was started with."""
    smallest = next((found.example for found in results.findings if found.code == "workflow-shrunk"), None)
    return ReproOutcome(*_answer(report, results), tuple(_unmatched(report, results, arguments)), smallest)


def _answer(report: BugReport, results: TestResult) -> tuple[Answer, str]:
    workflow, facts = next(iter(results.workflows), None), report.facts
    errors = [found for found in results.findings if found.severity == "error"]
    # An error that names no workflow counts only if the workflow did not pass.
    errors = [found for found in errors if found.workflow or not (workflow and workflow.status == "pass")]
    expected = ": ".join(facts[key] for key in ("node", "exception", "message") if key in facts)
    if same := next((found for found in errors if expected and _is_as_reported(found, facts)), None):
        return "reproduced", same.message
    if workflow and workflow.status == "fail":
        if expected:
            return "fails differently", f"The report says {expected}. Here: {workflow.error}"
        return "fails", f"{workflow.error} The report has no error to compare this with."
    if workflow and workflow.status == "pass":
        return "not reproduced", f"The workflow passes here{f', {workflow.mark}' if workflow.mark else ''}."
    cause = errors[0].message if errors else results.reason or (workflow and workflow.error)
    return "not run", f"The workflow could not run: {cause}"


def _is_as_reported(found: Finding, facts: dict[str, str]) -> bool:
    """Return whether a finding has the reported node, exception class and message. Only letters are compared."""
    text = _letters(f"{found.message} {found.detail}")
    parts = (facts.get("exception", "").rpartition(".")[2], _PLACE.sub("", facts.get("message", "")))
    node = _letters(facts.get("node", ""))
    return node in _letters(found.node or "") + text and all(_letters(p)[:_COMPARED_LETTERS] in text for p in parts)


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))


def _unmatched(report: BugReport, results: TestResult, arguments: Sequence[str]) -> Iterator[str]:
    """Yield a sentence for each way in which the lane differed from the user's machine."""
    yield from _unmatched_versions(report.facts, results)
    yield from _unmatched_machine(report.facts, results)
    if left_out := [each for each in reported_arguments(report) if each not in (*arguments, *_LAUNCH_FLAGS)]:
        yield f"ComfyUI did not get {listed(left_out, 10)}. To pass an argument, use --comfyui-arg."
    yield from _unmatched_packages(report, results.provenance.packages)
    if report.packs:
        packs = listed((f"{name} {version}" for name, version in report.packs.items()), 10)
        yield f"The lane did not install the snapshot's {counted(len(report.packs), 'pack')}: {packs}."
    for workflow in results.workflows:
        if workflow.mark:
            yield f"The workflow ran with stand-ins ({workflow.mark}). --models and --with-peers bring the real ones."
    if any(found.code == "stand-in-input" for found in results.findings):
        yield "The workflow ran on stand-ins for the user's input files."


def _unmatched_versions(facts: dict[str, str], results: TestResult) -> Iterator[str]:
    here = {
        "comfyui": ("ComfyUI", results.comfyui_version),
        "frontend": ("the frontend", results.provenance.frontend_version),
        "python": ("Python", results.provenance.python_version),
        "torch": ("torch", results.provenance.torch_version),
    }
    for key, (name, version) in here.items():
        if key in facts and version and version.partition("+")[0] != facts[key]:
            yield f"The user has {name} {facts[key]}, and the lane had {version}."
    known = {*facts, "comfyui"} if "commit" in facts else set(facts)
    if unknown := [name for key, (name, _) in here.items() if key not in known]:
        yield f"The files give no version for {listed(unknown)}."
    if "commit" in facts and facts["commit"] != results.comfyui_commit:
        yield f"The report's commit of ComfyUI was not used. If you trust it, pass --comfyui-version {facts['commit']}."


def _unmatched_machine(facts: dict[str, str], results: TestResult) -> Iterator[str]:
    if (system := _SYSTEMS.get(facts.get("system", "").lower())) and not results.platform.startswith(system.lower()):
        yield f"The user is on {system}, and the lane was {results.lane}."
    if "device" in facts and "cuda" not in results.hardware:
        yield f"The user has {facts['device']}, and the lane had no GPU."


def _unmatched_packages(report: BugReport, installed: dict[str, str]) -> Iterator[str]:
    wanted = pinned_packages(report)
    if other := [f"{n} {installed[n]} (the user has {v})" for n, v in wanted.items() if installed.get(n, v) != v]:
        yield f"The lane had other versions of {counted(len(other), 'package')}: {listed(other, 10)}."
    if installed and (absent := [name for name in wanted if name not in installed]):
        yield f"Neither ComfyUI nor the pack asks for {len(absent)} of the user's packages: {listed(absent)}."
    if report.from_elsewhere:
        yield f"The user has {listed(report.from_elsewhere)} from a URL or a folder, which the lane does not use."
