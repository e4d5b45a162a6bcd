"""Renders a lane's index.html."""

from __future__ import annotations

import shlex
from collections.abc import Collection

from comfy_test.model.finding import SEVERITIES, counted
from comfy_test.model.result import TestResult
from comfy_test.report.lane.page_data import PageData
from comfy_test.report.lane.transcript import typed_commands, within_budget
from comfy_test.report.lane.workflows import workflow_views
from comfy_test.report.pages import page

_LAST_LINES = 12


def lane_page(results: TestResult, page_data: PageData, files: Collection[str]) -> str:
    """Return the HTML of a lane's report. `files` are the paths in the lane's folder; the page links to no others."""
    findings = sorted(page_data.findings, key=lambda entry: SEVERITIES.index(entry.finding.severity))
    return page(
        "lane/page.html",
        results=results,
        page_data=page_data,
        files=files,
        findings=findings,
        workflows=list(workflow_views(results, page_data, findings, files)),
        lines=within_budget(page_data.lines),
        chapters=[line for line in page_data.lines if line.kind in ("level", "chapter")],
        last_lines=page_data.lines[-_LAST_LINES:],
        commands=typed_commands(page_data.lines),
        replay=shlex.join(page_data.start.replay),
        counted=counted,
    )
