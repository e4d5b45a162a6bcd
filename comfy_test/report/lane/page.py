"""Renders a lane's index.html."""

from __future__ import annotations

import shlex
from collections.abc import Collection

from comfy_test.model.finding import SEVERITIES, counted
from comfy_test.model.result import TestResult
from comfy_test.report.lane.page_data import Story
from comfy_test.report.lane.transcript import typed_commands, within_budget
from comfy_test.report.lane.workflows import workflow_views
from comfy_test.report.pages import page

_LAST_LINES = 12


def lane_page(results: TestResult, story: Story, files: Collection[str]) -> str:
    """Return the HTML of a lane's report. `files` are the paths in the lane's folder; the page links to no others."""
    findings = sorted(story.findings, key=lambda told: SEVERITIES.index(told.finding.severity))
    return page(
        "lane/page.html",
        results=results,
        story=story,
        files=files,
        findings=findings,
        workflows=list(workflow_views(results, story, findings, files)),
        lines=within_budget(story.lines),
        chapters=[line for line in story.lines if line.kind in ("level", "chapter")],
        last_lines=story.lines[-_LAST_LINES:],
        commands=typed_commands(story.lines),
        replay=shlex.join(story.start.replay),
        counted=counted,
    )
