"""The two ways to queue a workflow and hear of its progress."""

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
    def __init__(self, context: LevelContext, workflow: Workflow, held: ExitStack) -> None:
        """Does all that comes before the workflow's clock starts."""

    def begin(self) -> None: ...

    def queue(self) -> Answer: ...

    def listen(self, seconds: float) -> tuple[tuple[Json, ...], float]:
        """The socket's new messages, and for how long it has been down."""

    def end(self) -> float | None:
        """Stops the clock. Returns the length of the recording, if there is one."""

    def keep_evidence(self) -> None: ...

    def again(self) -> None:
        """Gets ready to queue the same once more, off the clock."""


class BrowserSubmitter:
    """As a user does it, on film."""

    def __init__(self, context: LevelContext, workflow: Workflow, held: ExitStack) -> None:
        self._context, self._workflow = context, workflow
        self._events, self._name = context.session.events, workflow.name
        self.again()

    def again(self) -> None:
        """From its file each time: a run may leave other values on the canvas."""
        if error := self._context.preparer.load(self._workflow).error:
            raise PageFaultError(f"the page could not load {self._workflow.file}: {error}")
        self._page = self._context.runtime.page()

    def begin(self) -> None:
        self._page.sidecar.fetch("/record")

    def queue(self) -> Answer:
        queued = self._page.sidecar.ask("/queue", None, api.Queued)
        if queued.status is None:
            raise PageFaultError(f"the page could not queue the workflow: {queued.error}")
        return Answer(queued.status, queued.body)

    def listen(self, seconds: float) -> tuple[tuple[Json, ...], float]:
        heard = self._page.listen(seconds, self._name)
        return heard.messages, heard.socket_down_seconds

    def end(self) -> float | None:
        recording = self._page.sidecar.ask("/cut", None, api.Recording)
        self._events.emit(Recorded(frames=recording.frames, seconds=recording.seconds))
        return recording.seconds

    def keep_evidence(self) -> None:
        try:
            self._page.photograph(f"{self._name}_executed")
        finally:
            self._page.keep(f"videos/{self._name}/driver.mp4", self._page.sidecar.fetch("/video"))
            self.listen(0)


class ApiSubmitter:
    """As a script does it. An editor-format workflow gets one still."""

    def __init__(self, context: LevelContext, workflow: Workflow, held: ExitStack) -> None:
        self._context, self._workflow = context, workflow
        self._api = context.runtime.server().api
        self._socket = held.enter_context(MessageSocket(self._api.base_url, uuid.uuid4().hex))
        if workflow.shape == "editor" and "static_capture" not in context.session.job.levels:
            context.preparer.load(workflow)
            context.runtime.page().photograph(workflow.name)

    def begin(self) -> None:
        """There is nothing to film."""

    def queue(self) -> Answer:
        prepared = self._context.preparer.prepared(self._workflow)
        # Nodes read the editor's graph from here, and the frontend always sends it.
        extra = {"extra_pnginfo": {"workflow": self._workflow.graph}} if self._workflow.shape == "editor" else {}
        return self._api.post_prompt(prepared.prompt, self._socket.client_id, extra)

    def listen(self, seconds: float) -> tuple[tuple[Json, ...], float]:
        return tuple(self._socket.receive(seconds)), self._socket.down_seconds

    def end(self) -> float | None:
        return None

    def keep_evidence(self) -> None:
        """The logs are all there is."""

    def again(self) -> None:
        """The socket is still open."""
