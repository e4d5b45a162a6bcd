"""Splits a run's time into named parts. Each moment between its first and last event belongs to one part."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from comfy_test.model import event as ev
from comfy_test.model.levels import LEVELS

_MOST_PARTS = 8
_NODES = "Inside nodes"
_AROUND_NODES = LEVELS["execution"].title
_STEP_LABELS = {"lane": "Starting the lane", "boot": "Booting ComfyUI", "frontend": "Opening the frontend"}


class Part(NamedTuple):
    """One part of a run's time, in seconds and as a fraction of the whole."""

    name: str
    seconds: float
    share: float
    joined: tuple[str, ...] = ()
    """For the part `Everything else`, the names of the short parts that were added up in it."""


class TimeBreakdown:
    """Adds up the time that a run spent in each part, from its events."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._now = "Finding or building images"
        self._level: str | None = None
        self._t = 0.0
        self._node_starts: dict[str, float] = {}
        self._counted_to = 0.0
        self._in_nodes = 0.0

    def add(self, entry: ev.Entry) -> None:
        """Count the time since the last event for the current part, and switch to the part that this event starts."""
        self._seconds[self._now] += entry.t - self._t
        self._t = entry.t
        match event := entry.event:
            case ev.ImagesChosen():
                self._now = "Preparing the lane"
            case ev.LevelStarted():
                self._now = self._level = LEVELS[event.level].title if event.level in LEVELS else event.level
            case ev.Step():
                self._now = _STEP_LABELS.get(event.kind or "") or self._level or self._now
            case ev.ServerSeen():
                self._now = self._level or self._now
            case ev.WorkflowStarted():
                self._now, self._counted_to = _AROUND_NODES, 0
            case ev.NodeStarted():
                self._node_starts.setdefault(event.node_id, event.at)
            case ev.NodeEnded():
                self._count_node(self._node_starts.pop(event.node_id, event.at), event.at)
            case ev.WorkflowEnded():  # A node that hung or crashed never ended.
                self._count_node(min(self._node_starts.values(), default=event.seconds), event.seconds)
                self._node_starts.clear()
            case ev.LevelsEnded():
                self._now, self._level = "Collecting files", None

    def parts(self) -> list[Part]:
        """Return the parts, longest first. The shortest are joined, and one of under 0.05 seconds is left out."""
        in_nodes = min(self._in_nodes, self._seconds[_AROUND_NODES])
        seconds = {**self._seconds, _NODES: in_nodes, _AROUND_NODES: self._seconds[_AROUND_NODES] - in_nodes}
        parts = (Part(name, spent, spent / self._t) for name, spent in seconds.items() if spent >= 0.05)
        longest = sorted(parts, key=lambda part: part.seconds, reverse=True)
        if len(longest) <= _MOST_PARTS:
            return longest
        shown, rest = longest[: _MOST_PARTS - 1], longest[_MOST_PARTS - 1 :]
        spent = sum(part.seconds for part in rest)
        return [*shown, Part("Everything else", spent, spent / self._t, tuple(part.name for part in rest))]

    def _count_node(self, start: float, end: float) -> None:
        """Add a node's execution time. Async nodes can overlap, and the overlap is counted only once."""
        self._in_nodes += max(0, end - max(start, self._counted_to))
        self._counted_to = max(self._counted_to, end)
