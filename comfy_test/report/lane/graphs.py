"""RAM, VRAM and CPU over an attempt's clock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from comfy_test.model.event import Sampled

_MEASURES = (("ram_gb", "RAM", "GiB"), ("vram_gb", "VRAM", "GiB"), ("cpu_cores", "CPU", "cores"))
_MOST_POINTS = 400
_HEADROOM = 1.15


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
