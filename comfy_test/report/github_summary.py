"""A job summary. It is one block of HTML, because GitHub reads no Markdown inside one."""

from __future__ import annotations

import re
from collections.abc import Mapping

from comfy_test.model.finding import SEVERITIES
from comfy_test.model.result import TestResult
from comfy_test.report.pages import page
from comfy_test.report.visible import shortened, visible

MOST_BYTES = 2**20
"""GitHub drops a step's whole summary if it is larger."""
_MOST_FINDINGS = 30
_MOST_WORKFLOWS = 100
_STATUSES = ("fail", "pass", "skipped")
_BEFORE_BLANK_LINE = re.compile(r"\n(?=[ \t]*\n)")


def lane_summary(results: TestResult, room: int = MOST_BYTES) -> str:
    """The verdict alone, if more would take over `room` bytes."""
    findings = sorted(results.findings, key=lambda found: SEVERITIES.index(found.severity))
    workflows = sorted(results.workflows, key=lambda workflow: _STATUSES.index(workflow.status))
    values = {"results": results, "findings": findings[:_MOST_FINDINGS], "workflows": workflows[:_MOST_WORKFLOWS]}
    whole = _block("github_summary.html", brief=False, **values)
    return whole if len(whole.encode()) <= room else _block("github_summary.html", brief=True, **values)


def not_run_summary(reasons: Mapping[str, str]) -> str:
    return _block("github_not_run.html", reasons=reasons)


def _block(template: str, **values: object) -> str:
    html = visible(page(template, short=shortened, **values)).strip()
    # A blank line would end the block, and what follows it would be Markdown again.
    return _BEFORE_BLANK_LINE.sub("&#10;", html) + "\n\n"
