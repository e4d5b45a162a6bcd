"""A workflow's part of the report.

RAM, VRAM and CPU over an attempt's clock.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote

from comfy_test.model.event import Sampled
from comfy_test.model.result import TestResult, WorkflowResult
from comfy_test.report.lane.attempts import WorkflowAttempt
from comfy_test.report.lane.page_data import Story, Told

_WORST_LAST = ("skipped", "pass", "broken", "fail")
# Nothing else is shown or linked to. An SVG or HTML file from a pack could run scripts on the published site.
_ELEMENTS = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".gif", ".avif"), "img"),
    **dict.fromkeys((".mp4", ".webm"), "video"),
    **dict.fromkeys((".flac", ".mp3", ".wav", ".ogg", ".opus"), "audio"),
}
_MEASURES = (("ram_gb", "RAM", "GiB"), ("vram_gb", "VRAM", "GiB"), ("cpu_cores", "CPU", "cores"))
_MOST_POINTS = 400
_HEADROOM = 1.15


@dataclass(frozen=True)
class WorkflowView:
    result: WorkflowResult
    attempts: list[WorkflowAttempt]
    """In the order that they were made."""
    findings: list[Told]
    files: Collection[str]

    @property
    def name(self) -> str:
        return self.result.name

    @property
    def shown(self) -> WorkflowAttempt | None:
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
    def graphs(attempt: WorkflowAttempt) -> list[Graph]:
        return list(graphs_of(attempt.samples, attempt.seconds))


def workflow_views(
    results: TestResult, story: Story, findings: list[Told], files: Collection[str]
) -> Iterator[WorkflowView]:
    """The failed come first."""
    for result in sorted(results.workflows, key=lambda result: ("fail", "pass", "skipped").index(result.status)):
        own = [told for told in findings if told.finding.workflow == result.name]
        yield WorkflowView(result, list(story.attempts.get(result.name, {}).values()), own, files)


@dataclass(frozen=True)
class Graph:
    name: str
    unit: str
    points: list[tuple[float, float]]
    seconds: float

    @property
    def peak(self) -> float:
        return max(value for _, value in self.points)

    @property
    def outline(self) -> str:
        """The points of an SVG polyline that crosses a box of 100 by 100."""
        top = self.peak * _HEADROOM or 1
        across = [(0, self.points[0][1]), *self.points, (self.seconds, self.points[-1][1])]
        return " ".join(f"{100 * min(t / self.seconds, 1):.2f},{100 - 100 * value / top:.1f}" for t, value in across)


def graphs_of(samples: Sequence[Sampled], seconds: float) -> Iterator[Graph]:
    for attribute, name, unit in _MEASURES:
        points = [(sample.at, value) for sample in samples if (value := getattr(sample, attribute, None)) is not None]
        if points:
            yield Graph(name, unit, _thinned(points), seconds)


def _thinned(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """The highest of each few, so that no peak is lost."""
    step = -(-len(points) // _MOST_POINTS)
    return [max(points[i : i + step], key=lambda point: point[1]) for i in range(0, len(points), step)]
