"""One level's run of one workflow, on its own clock. Each execution level makes its own attempt."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from comfy_test.model import event as ev
from comfy_test.report.visible import visible


class Span(NamedTuple):
    """A node's turn."""

    start: float
    end: float
    node_id: str
    node: str


class NodeTime(NamedTuple):
    node_id: str
    node: str
    start: float
    seconds: float
    turns: int
    vram_gb: float | None = None
    torch_vram_gb: float | None = None


@dataclass
class WorkflowAttempt:
    workflow: str
    level: str
    first: ev.Entry
    last: ev.Entry
    starts: list[ev.NodeStarted] = field(default_factory=list)
    ends: dict[int, float] = field(default_factory=dict)
    """By the place in `starts`."""
    peaks: dict[str, dict[str, float]] = field(default_factory=dict)
    """Of VRAM, by node id as it is shown."""
    samples: list[ev.Sampled] = field(default_factory=list)
    outputs: list[ev.OutputKept] = field(default_factory=list)
    goldens: dict[tuple[str, int], ev.GoldenCompared] = field(default_factory=dict)
    """By node id and position."""
    console_lines: int = 0
    recorded: ev.Recorded | None = None
    _unended: dict[str, int] = field(default_factory=dict)

    def add(self, entry: ev.Entry) -> None:
        self.last = entry
        match event := entry.event:
            case ev.NodeStarted():
                self._unended[event.node_id] = len(self.starts)
                self.starts.append(event)
            case ev.NodeEnded() if event.node_id in self._unended:
                self.ends[self._unended.pop(event.node_id)] = event.at
                peaks = self.peaks.setdefault(visible(event.node_id), {})
                for name, size in event.model_dump(include={"vram_gb", "torch_vram_gb"}, exclude_none=True).items():
                    peaks[name] = max(size, peaks.get(name, 0))
            case ev.Sampled():
                self.samples.append(event)
            case ev.OutputKept():
                self.outputs.append(event)
            case ev.GoldenCompared():
                self.goldens[event.node_id, event.position] = event
            case ev.Log(source="browser"):
                self.console_lines += 1
            case ev.Recorded():
                self.recorded = event

    @property
    def end(self) -> ev.WorkflowEnded | None:
        """None if the run was cut short during it."""
        return self.last.event if isinstance(self.last.event, ev.WorkflowEnded) else None

    @property
    def changes(self) -> list[tuple[ev.GoldenCompared, ev.OutputKept | None]]:
        """Each golden that was read and not matched, with what the run showed in its place."""
        outputs = {(output.node_id, output.position): output for output in self.outputs}
        changed = ("differs", "resized", "gone")
        return [(golden, outputs.get(key)) for key, golden in self.goldens.items() if golden.verdict in changed]

    @property
    def status(self) -> str:
        return self.end.status if self.end else "broken"

    @property
    def seconds(self) -> float:
        told = self.recorded or self.end
        return max(0.001, (told and told.seconds) or round(self.last.t - self.first.t, 3))

    @property
    def spans(self) -> list[Span]:
        """A node that was not seen to end lasts until the next begins, or the attempt is over."""
        # A recording goes on showing its last frame for a moment, which is no node's time.
        over = self.recorded.frames[-1] if self.recorded and self.recorded.frames else self.seconds
        times = [*(min(node.at, over) for node in self.starts), over]
        return [
            Span(times[i], max(times[i], self.ends.get(i, times[i + 1])), visible(node.node_id), visible(node.node))
            for i, node in enumerate(self.starts)
        ]

    @property
    def node_times(self) -> list[NodeTime]:
        """In the order that they began. A node in a loop has several turns."""
        totals: dict[str, NodeTime] = {}
        for span in self.spans:
            peaks = self.peaks.get(span.node_id, {})
            so_far = totals.get(span.node_id) or NodeTime(span.node_id, span.node, span.start, 0, 0, **peaks)
            seconds = so_far.seconds + span.end - span.start
            totals[span.node_id] = so_far._replace(seconds=seconds, turns=so_far.turns + 1)
        return list(totals.values())
