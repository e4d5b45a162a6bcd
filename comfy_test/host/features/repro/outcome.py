"""Compares the run of a bug report's workflow with the report: whether it failed alike, and what was not matched."""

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
_PLACE = re.compile(r"\([^()]*, line \d+\)$")
"""The end of a SyntaxError's message, which a finding gives as a place."""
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
    """Return the outcome of a run in which ComfyUI got these arguments."""
    smallest = next((found.example for found in results.findings if found.code == "workflow-shrunk"), None)
    return ReproOutcome(*_answer(report, results), tuple(_unmatched(report, results, arguments)), smallest)


def _answer(report: BugReport, results: TestResult) -> tuple[Answer, str]:
    workflow, facts = next(iter(results.workflows), None), report.facts
    errors = [found for found in results.findings if found.severity == "error"]
    # A fault of the pack that has nothing to do with the workflow counts only if it kept the workflow from running.
    errors = [found for found in errors if found.workflow or not (workflow and workflow.status == "pass")]
    expected = ": ".join(facts[key] for key in ("node", "exception", "message") if key in facts)
    if same := next((found for found in errors if expected and _is_as_reported(found, facts)), None):
        return "reproduced", same.message
    if workflow and workflow.status == "fail":
        if expected:
            return "fails differently", f"The report says {expected}. Here: {workflow.error}"
        return "fails", f"{workflow.error} The files name no error to compare this with."
    if workflow and workflow.status == "pass":
        return "not reproduced", f"The workflow passes here{f', {workflow.mark}' if workflow.mark else ''}."
    cause = errors[0].message if errors else results.reason or (workflow and workflow.error)
    return "not run", f"The workflow could not run: {cause}"


def _is_as_reported(found: Finding, facts: dict[str, str]) -> bool:
    """Return whether a finding has the reported node, class of exception and message, apart from their numbers."""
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
        yield f"ComfyUI did not get {listed(left_out, 10)}. --comfyui-arg passes an argument."
    yield from _unmatched_packages(report, results.provenance.packages)
    if report.packs:
        packs = listed((f"{name} {version}" for name, version in report.packs.items()), 10)
        yield f"The snapshot's {counted(len(report.packs), 'pack')} can't be chosen by a report: {packs}."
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
        yield f"A report can't choose a commit of ComfyUI. If you trust it, pass --comfyui-version {facts['commit']}."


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
        yield f"A report can't choose a package's source, as it does for {listed(report.from_elsewhere)}."
