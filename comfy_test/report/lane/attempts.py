"""Collects the events of one run of a workflow. Each execution level makes its own attempt, timed from zero."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from comfy_test.model import event as ev
from comfy_test.report.visible import visible


class Span(NamedTuple):
    """The start and end of one execution of a node."""

    start: float
    end: float
    node_id: str
    node: str


class NodeTime(NamedTuple):
    """A node's total time, number of executions and peak VRAM in one attempt."""

    node_id: str
    node: str
    start: float
    seconds: float
    executions: int
    vram_gb: float | None = None
    torch_vram_gb: float | None = None


@dataclass
class WorkflowAttempt:
    """Everything that was recorded while one level ran one workflow."""

    workflow: str
    level: str
    first: ev.Entry
    last: ev.Entry
    starts: list[ev.NodeStarted] = field(default_factory=list)
    ends: dict[int, float] = field(default_factory=dict)
    """The end time of each node execution, by its index in `starts`."""
    peaks: dict[str, dict[str, float]] = field(default_factory=dict)
    """The VRAM peaks, by node id as the page shows it."""
    samples: list[ev.Sampled] = field(default_factory=list)
    outputs: list[ev.OutputKept] = field(default_factory=list)
    goldens: dict[tuple[str, int], ev.GoldenCompared] = field(default_factory=dict)
    """The comparisons with goldens, by node id and output position."""
    console_lines: int = 0
    recorded: ev.Recorded | None = None
    _unended: dict[str, int] = field(default_factory=dict)

    def add(self, entry: ev.Entry) -> None:
        """Record the next event of the attempt."""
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
        """The event that ended the workflow, or None if the run stopped during it."""
        return self.last.event if isinstance(self.last.event, ev.WorkflowEnded) else None

    @property
    def changes(self) -> list[tuple[ev.GoldenCompared, ev.OutputKept | None]]:
        """Each golden that was read and did not match, with the output that this run made instead."""
        outputs = {(output.node_id, output.position): output for output in self.outputs}
        changed = ("differs", "resized", "gone")
        return [(golden, outputs.get(key)) for key, golden in self.goldens.items() if golden.verdict in changed]

    @property
    def status(self) -> str:
        """The workflow's status, or `broken` if the run stopped during it."""
        return self.end.status if self.end else "broken"

    @property
    def seconds(self) -> float:
        """The attempt's duration, which is that of its video if it has one. It is never zero."""
        timed = self.recorded or self.end
        return max(0.001, (timed and timed.seconds) or round(self.last.t - self.first.t, 3))

    @property
    def spans(self) -> list[Span]:
        """The node executions. One with no recorded end lasts until the next one starts or the attempt ends."""
        # A recording goes on showing its last frame for a moment, which is no node's time.
        over = self.recorded.frames[-1] if self.recorded and self.recorded.frames else self.seconds
        times = [*(min(node.at, over) for node in self.starts), over]
        return [
            Span(times[i], max(times[i], self.ends.get(i, times[i + 1])), visible(node.node_id), visible(node.node))
            for i, node in enumerate(self.starts)
        ]

    @property
    def node_times(self) -> list[NodeTime]:
        """The totals for each node, in the order that the nodes started. A node in a loop runs several times."""
        totals: dict[str, NodeTime] = {}
        for span in self.spans:
            peaks = self.peaks.get(span.node_id, {})
            so_far = totals.get(span.node_id) or NodeTime(span.node_id, span.node, span.start, 0, 0, **peaks)
            seconds = so_far.seconds + span.end - span.start
            totals[span.node_id] = so_far._replace(seconds=seconds, executions=so_far.executions + 1)
        return list(totals.values())
