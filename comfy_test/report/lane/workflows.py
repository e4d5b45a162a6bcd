"""Prepares each workflow's part of a lane's report, with its graphs of RAM, VRAM and CPU use."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote

from comfy_test.model.event import Sampled
from comfy_test.model.result import TestResult, WorkflowResult
from comfy_test.report.lane.attempts import WorkflowAttempt
from comfy_test.report.lane.page_data import FindingEntry, PageData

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
    """Everything that the report shows about one workflow."""

    result: WorkflowResult
    attempts: list[WorkflowAttempt]
    """The attempts, in the order that they were made."""
    findings: list[FindingEntry]
    files: Collection[str]

    @property
    def name(self) -> str:
        """The workflow's name."""
        return self.result.name

    @property
    def shown(self) -> WorkflowAttempt | None:
        """The attempt that decided the workflow's status: the worst one, and the latest of equally bad ones."""
        return max(reversed(self.attempts), key=lambda attempt: _WORST_LAST.index(attempt.status), default=None)

    @property
    def status(self) -> str:
        """The workflow's status, or `broken` if the run stopped during the shown attempt."""
        return "broken" if self.shown and self.shown.status == "broken" else self.result.status

    @property
    def unexplained(self) -> str | None:
        """The reason why the workflow didn't pass, if no error finding explains it."""
        explained = any(entry.finding.severity == "error" for entry in self.findings)
        return None if explained or self.status == "pass" else self.result.error

    @property
    def video(self) -> str | None:
        """The URL of the workflow's video, or None if there is none."""
        return self.address(f"videos/{self.name}/driver.mp4")

    @property
    def before(self) -> str | None:
        """The URL of the screenshot from before the workflow ran, or None if there is none."""
        return self.address(f"screenshots/{self.name}.png")

    @property
    def after(self) -> str | None:
        """The URL of the screenshot from after the workflow ran, or None if there is none."""
        return self.address(f"screenshots/{self.name}_executed.png")

    def address(self, path: str) -> str | None:
        """Return the relative URL of a file in the lane's folder, or None if it was never made or has been pruned."""
        return quote(path) if path in self.files else None

    @staticmethod
    def element_for(path: str) -> str | None:
        """Return the HTML element that shows a file, or None if this type of file must not be shown."""
        return _ELEMENTS.get(PurePosixPath(path).suffix.lower())

    @staticmethod
    def graphs(attempt: WorkflowAttempt) -> list[Graph]:
        """Return the graphs of an attempt's resource use."""
        return list(graphs_of(attempt.samples, attempt.seconds))


def workflow_views(
    results: TestResult, page_data: PageData, findings: list[FindingEntry], files: Collection[str]
) -> Iterator[WorkflowView]:
    """Yield a view of each workflow, with the failed workflows first."""
    for result in sorted(results.workflows, key=lambda result: ("fail", "pass", "skipped").index(result.status)):
        own = [entry for entry in findings if entry.finding.workflow == result.name]
        yield WorkflowView(result, list(page_data.attempts.get(result.name, {}).values()), own, files)


@dataclass(frozen=True)
class Graph:
    """The use of one resource over the time of an attempt."""

    name: str
    unit: str
    points: list[tuple[float, float]]
    seconds: float

    @property
    def peak(self) -> float:
        """The highest value in the graph."""
        return max(value for _, value in self.points)

    @property
    def outline(self) -> str:
        """The points of an SVG polyline that crosses a box of 100 by 100."""
        top = self.peak * _HEADROOM or 1
        across = [(0, self.points[0][1]), *self.points, (self.seconds, self.points[-1][1])]
        return " ".join(f"{100 * min(t / self.seconds, 1):.2f},{100 - 100 * value / top:.1f}" for t, value in across)


def graphs_of(samples: Sequence[Sampled], seconds: float) -> Iterator[Graph]:
    """Yield a graph for each of RAM, VRAM and CPU that the samples measured."""
    for attribute, name, unit in _MEASURES:
        points = [(sample.at, value) for sample in samples if (value := getattr(sample, attribute, None)) is not None]
        if points:
            yield Graph(name, unit, _thinned(points), seconds)


def _thinned(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Reduce the number of points by keeping the highest of each group, so that no peak is lost."""
    step = -(-len(points) // _MOST_POINTS)
    return [max(points[i : i + step], key=lambda point: point[1]) for i in range(0, len(points), step)]
