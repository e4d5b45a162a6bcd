"""A workflow's part of the report."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote

from comfy_test.model.result import TestResult, WorkflowResult
from comfy_test.report.lane.attempts import Attempt
from comfy_test.report.lane.graphs import Graph, graphs_of
from comfy_test.report.lane.story import Story, Told

_WORST_LAST = ("skipped", "pass", "broken", "fail")
# Nothing else is shown or linked to. An SVG or HTML file from a pack could run scripts on the published site.
_ELEMENTS = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".gif", ".avif"), "img"),
    **dict.fromkeys((".mp4", ".webm"), "video"),
    **dict.fromkeys((".flac", ".mp3", ".wav", ".ogg", ".opus"), "audio"),
}


@dataclass(frozen=True)
class WorkflowView:
    result: WorkflowResult
    attempts: list[Attempt]
    """In the order that they were made."""
    findings: list[Told]
    files: Collection[str]

    @property
    def name(self) -> str:
        return self.result.name

    @property
    def shown(self) -> Attempt | None:
        """The attempt that decided its status: the worst, or else the later."""
        return max(reversed(self.attempts), key=lambda attempt: _WORST_LAST.index(attempt.status), default=None)

    @property
    def status(self) -> str:
        return "broken" if self.shown and self.shown.status == "broken" else self.result.status

    @property
    def unexplained(self) -> str | None:
        """Why it didn't pass, if no finding says so."""
        explained = any(told.finding.severity == "error" for told in self.findings)
        return None if explained or self.status == "pass" else self.result.error

    @property
    def video(self) -> str | None:
        return self.address(f"videos/{self.name}/driver.mp4")

    @property
    def before(self) -> str | None:
        return self.address(f"screenshots/{self.name}.png")

    @property
    def after(self) -> str | None:
        return self.address(f"screenshots/{self.name}_executed.png")

    def address(self, path: str) -> str | None:
        """None for a file that was never made, or has been pruned."""
        return quote(path) if path in self.files else None

    @staticmethod
    def element_for(path: str) -> str | None:
        return _ELEMENTS.get(PurePosixPath(path).suffix.lower())

    @staticmethod
    def graphs(attempt: Attempt) -> list[Graph]:
        return list(graphs_of(attempt.samples, attempt.seconds))


def workflow_views(
    results: TestResult, story: Story, findings: list[Told], files: Collection[str]
) -> Iterator[WorkflowView]:
    """The failed come first."""
    for result in sorted(results.workflows, key=lambda result: ("fail", "pass", "skipped").index(result.status)):
        own = [told for told in findings if told.finding.workflow == result.name]
        yield WorkflowView(result, list(story.attempts.get(result.name, {}).values()), own, files)
