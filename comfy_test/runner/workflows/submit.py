"""The two ways to queue a workflow and follow its progress: through the browser, and through the API."""

from __future__ import annotations

import uuid
from contextlib import ExitStack
from typing import Protocol

from comfy_test.comfyui.client import Answer
from comfy_test.comfyui.socket import MessageSocket
from comfy_test.model import browser as api
from comfy_test.model.event import Recorded
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.workflows.context import LevelContext


class Submitter(Protocol):
    """The interface for queueing one workflow, following its progress and saving its screenshot and video."""

    def __init__(self, context: LevelContext, workflow: Workflow, held: ExitStack) -> None:
        """Do all preparation that must come before the workflow's clock starts."""

    def begin(self) -> None:
        """Start the recording, if there is one, just before the workflow's clock starts."""

    def queue(self) -> Answer:
        """Queue the workflow, and return the server's response."""

    def listen(self, seconds: float) -> tuple[tuple[Json, ...], float]:
        """Wait up to `seconds`. Return the WebSocket's new messages, and how long it has been down."""

    def end(self) -> float | None:
        """Stop the recording and return its length in seconds, or return None if there is no recording."""

    def keep_evidence(self) -> None:
        """Save the screenshot and the video of the run, if there are any."""

    def again(self) -> None:
        """Prepare to queue the same workflow again. The time for this is not measured."""


class BrowserSubmitter:
    """Queues a workflow in the frontend as a user does, and records a video of it."""

    def __init__(self, context: LevelContext, workflow: Workflow, held: ExitStack) -> None:
        self._context, self._workflow = context, workflow
        self._events, self._name = context.session.events, workflow.name
        self.again()

    def again(self) -> None:
        """Load the workflow from its file again, because a run may leave other values on the canvas."""
        self._page = self._context.runtime.page()
        with self._page.holding_console() as self._load_lines:
            if error := self._context.preparer.load(self._workflow).error:
                raise PageFaultError(f"the page could not load {self._workflow.file}: {error}")

    def begin(self) -> None:
        """Start to record a video of the page."""
        self._page.sidecar.fetch("/record")

    def queue(self) -> Answer:
        """Queue the workflow as the Run button does. Raise PageFaultError if the page posts no prompt."""
        for line in self._load_lines:  # These belong in the workflow's own log, which has only now begun.
            self._events.log(line, "browser")
        prepared = self._context.preparer.prepared(self._workflow)
        queued = self._page.sidecar.ask("/queue", api.Queue(prompt=prepared.part and prepared.prompt), api.Queued)
        if queued.status is None:
            raise PageFaultError(f"the page could not queue the workflow: {queued.error}")
        return Answer(queued.status, queued.body)

    def listen(self, seconds: float) -> tuple[tuple[Json, ...], float]:
        """Return the new messages on the page's WebSocket, and how long that socket has been down."""
        events = self._page.listen(seconds, self._name)
        return events.messages, events.socket_down_seconds

    def end(self) -> float | None:
        """Stop the video, emit its frame times, and return its length in seconds."""
        recording = self._page.sidecar.ask("/cut", None, api.Recording)
        self._events.emit(Recorded(frames=recording.frames, seconds=recording.seconds))
        return recording.seconds

    def keep_evidence(self) -> None:
        """Save the final screenshot and the video, and report the page's last errors."""
        try:
            self._page.screenshot(f"{self._name}_executed")
        finally:
            self._page.keep(f"videos/{self._name}/driver.mp4", self._page.sidecar.fetch("/video"))
            self.listen(0)


class ApiSubmitter:
    """Posts a workflow to the API as a script does. An editor-format workflow also gets one screenshot."""

    def __init__(self, context: LevelContext, workflow: Workflow, held: ExitStack) -> None:
        self._context, self._workflow = context, workflow
        self._api = context.runtime.server().api
        self._socket = held.enter_context(MessageSocket(self._api.base_url, uuid.uuid4().hex))
        if workflow.shape == "editor" and "static_capture" not in context.session.job.levels:
            context.preparer.load(workflow)
            context.runtime.page().screenshot(workflow.name)

    def begin(self) -> None:
        """Do nothing, because there is no video to record."""

    def queue(self) -> Answer:
        """Post the prepared prompt to /prompt, and return the server's response."""
        prepared = self._context.preparer.prepared(self._workflow)
        return self._api.post_prompt(prepared.prompt, self._socket.client_id, extra_data_of(self._workflow))

    def listen(self, seconds: float) -> tuple[tuple[Json, ...], float]:
        """Return the new messages on the runner's own WebSocket, and how long that socket has been down."""
        return tuple(self._socket.receive(seconds)), self._socket.down_seconds

    def end(self) -> float | None:
        """Return None, because there is no recording."""
        return None

    def keep_evidence(self) -> None:
        """Do nothing, because the logs are the only record of the run."""

    def again(self) -> None:
        """Do nothing, because the WebSocket is still open."""


def extra_data_of(workflow: Workflow) -> Json:
    """Return a prompt's extra data. Nodes read the editor's graph from it, and the frontend always sends that."""
    return {"extra_pnginfo": {"workflow": workflow.graph}} if workflow.shape == "editor" else {}
