"""The files session.log and server.log, which are written during the run."""

from __future__ import annotations

from typing import TextIO

from comfy_test.model import event as ev
from comfy_test.model.finding import listed


def line_for(event: ev.Event) -> str | None:
    """Return an event as text for the user, or None if the event is not shown."""
    match event:
        case ev.RunStarted():
            return f"comfy-test {event.tool_version}: {event.pack} on {event.lane}"
        case ev.ImagesChosen():
            commit = event.comfyui_commit and event.comfyui_commit[:8]
            which = " ".join(filter(None, ["ComfyUI", commit, event.comfyui_date and f"of {event.comfyui_date}"]))
            image = next(iter(event.images.lane.digests if event.images else ()), event.image)
            return f"{which}, from {event.comfyui_source}, in {image}"
        case ev.LayerUsed():
            return f"Using the dependency layer {event.image}: {listed(event.packages)}"
        case ev.LaneReused():
            saved = f"Saved: {listed(event.changed)}" if event.changed else "Saved with no change"
            return f"{saved}. The lane is that of run {event.installed_by}, so this is not a fresh install"
        case ev.Step():
            return event.text
        case ev.Log():
            return event.text
        case ev.Found(finding=found):
            return f"{found.severity} {found.code}: {found.message}"
        case ev.LevelStarted():
            return f"Level {event.level}"
        case ev.LevelEnded(reason=str()):
            return f"Level {event.level} {event.outcome}: {event.reason}"
        case ev.WorkflowEnded():
            status = ", ".join(filter(None, [event.status, event.stand_ins.label if event.stand_ins else ""]))
            return f"Workflow {event.workflow}: {status}" + (f" ({event.error})" if event.error else "")
        case ev.Replayed():
            return "\n".join(f"Not reproduced: {gap}" for gap in event.not_reproduced) or "Reproduced in full"
        case ev.RunEnded():
            return f"Run {event.outcome}" + (f": {event.reason}" if event.reason else "")
    return None


class LiveLogs:
    """An event listener that writes session.log and server.log."""

    def __init__(self, session: TextIO, server: TextIO) -> None:
        self._session, self._server = session, server

    def __call__(self, entry: ev.Entry) -> None:
        """Write one event to the logs that it belongs in."""
        minutes, seconds = divmod(int(entry.t), 60)
        for line in (line_for(entry.event) or "").splitlines():
            self._session.write(f"[{minutes:02}:{seconds:02}] {line}\n")
        if isinstance(entry.event, ev.Log) and entry.event.source == "server":
            self._server.write(f"{entry.event.text}\n")
