"""Formats results for GitHub Actions, as annotations and job summaries.

It also escapes other text, so that GitHub doesn't read it as a workflow command. A job summary is one block of HTML,
because GitHub reads no Markdown inside such a block.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from comfy_test.model.finding import SEVERITIES, Finding, counted
from comfy_test.model.result import TestResult
from comfy_test.report.pages import page
from comfy_test.report.visible import shortened, visible

Kind = Literal["error", "warning"]

MOST_OF_A_KIND = 10
"""GitHub silently drops a step's annotations of one kind after this number."""
_MESSAGE_LENGTH = 3000
_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = str.maketrans({"%": "%25", "\n": "%0A", ":": "%3A", ",": "%2C"})
_COMMAND_START = re.compile(r"((?:^|(?<=[\r\n]))[^\S\r\n]*:):")
MOST_BYTES = 2**20
"""GitHub drops a step's whole summary if it is larger."""
_MOST_FINDINGS = 30
_MOST_WORKFLOWS = 100
_MOST_SKIPS = 20
_STATUSES = ("fail", "pass", "skipped")
_BEFORE_BLANK_LINE = re.compile(r"\n(?=[ \t]*\n)")


@dataclass(frozen=True)
class Annotation:
    """An error or a warning that GitHub shows on a run. `str()` gives the workflow command that creates it."""

    kind: Kind
    title: str
    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        given = {"title": shortened(self.title, 200), "file": self.file, "line": self.file and self.line}
        properties = ",".join(f"{k}={visible(str(v)).translate(_IN_PROPERTY)}" for k, v in given.items() if v)
        message = visible(shortened(self.message, _MESSAGE_LENGTH)).translate(_IN_MESSAGE)
        return f"::{self.kind} {properties}::{defused(message)}"


def defused(text: str) -> str:
    """Escape text so that GitHub's runner finds no workflow command in it.

    The runner obeys `::` at the start of a line and `##[` anywhere. JSON text keeps its value when it is escaped.
    """
    return _COMMAND_START.sub(r"\1 :", text).replace("##[", "##\\u005b")


def annotations_for(runs: Sequence[TestResult], prefix: str | None) -> list[Annotation]:
    """Return the annotations for the lanes' results, without duplicates and within GitHub's limits.

    `prefix` is the path from the repository's root to the pack. It is None if the pack is not in this repository.
    """
    every = dict.fromkeys(annotation for results in runs for annotation in _of_lane(results, prefix))
    return within_limits(list(every))


def within_limits(every: Sequence[Annotation]) -> list[Annotation]:
    """Keep as many errors and warnings as GitHub shows, and replace the rest with a count."""
    kept = []
    for kind in ("error", "warning"):
        alike = [annotation for annotation in every if annotation.kind == kind]
        if len(alike) > MOST_OF_A_KIND:
            rest = counted(len(alike) - MOST_OF_A_KIND + 1, f"more {kind}")
            alike[MOST_OF_A_KIND - 1 :] = [Annotation(kind, "comfy-test", f"{rest}: see the job's summary and log.")]
        kept += alike
    return kept


def _of_lane(results: TestResult, prefix: str | None) -> Iterator[Annotation]:
    if results.reason:
        yield Annotation("error", f"{results.lane}: the run broke, through no fault of the pack", results.reason)
    if results.verdict == "failed" and not any(found.severity == "error" for found in results.findings):
        causes = [f"{level.name}: {level.reason}" for level in results.level_results if level.status == "failed"]
        causes += ["Warnings are a failure under --strict."] if results.failed_by_warnings or not causes else []
        yield Annotation("error", f"{results.lane} failed", "\n".join(causes))
    if results.caveat:
        steps = [f"Skipped {skip}\nNext: {skip.next_step}" for skip in results.skips if skip.next_step]
        message = "\n".join(steps[:3]) or "Run the level `execution` or `exercise`."
        yield Annotation("warning", f"{results.lane} passed, but {results.caveat}", message)
    for found in results.findings:
        if found.severity != "note":
            yield _of_finding(found.severity, found, prefix)


def _of_finding(kind: Kind, found: Finding, prefix: str | None) -> Annotation:
    title = found.code + (f" in workflow {found.workflow}" if found.workflow else "")
    message = f"{found.message}\nNext: {found.hint}"
    if prefix is None or not found.file or found.file.startswith("/") or ".." in found.file.split("/"):
        return Annotation(kind, title, f"{found.place}: {message}" if found.place else message)
    return Annotation(kind, title, message, prefix + found.file, found.line)


def lane_summary(results: TestResult, room: int = MOST_BYTES) -> str:
    """Return a lane's job summary. If the full summary is over `room` bytes, return only the verdict."""
    findings = sorted(results.findings, key=lambda found: SEVERITIES.index(found.severity))
    workflows = sorted(results.workflows, key=lambda workflow: _STATUSES.index(workflow.status))
    values = {"results": results, "findings": findings[:_MOST_FINDINGS], "workflows": workflows[:_MOST_WORKFLOWS]}
    values["skips"] = [skip for skip in results.skips if skip.next_step][:_MOST_SKIPS]
    whole = _block("github_summary.html", brief=False, **values)
    return whole if len(whole.encode()) <= room else _block("github_summary.html", brief=True, **values)


def not_run_summary(reasons: Mapping[str, str]) -> str:
    """Return a job summary that lists the lanes that were not run, with the reason for each."""
    return _block("github_not_run.html", reasons=reasons)


def _block(template: str, **values: object) -> str:
    html = visible(page(template, short=shortened, **values)).strip()
    # A blank line would end the block, and what follows it would be Markdown again.
    return _BEFORE_BLANK_LINE.sub("&#10;", html) + "\n\n"
