"""With no probe, /prompt runs what it accepts. So a workflow counts as sound until its real queueing is refused."""

from __future__ import annotations

from comfy_test.comfyui.client import Answer
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.attached.files import Uploads
from comfy_test.runner.live import Live
from comfy_test.runner.preparation import Preparer
from comfy_test.runner.refusals import Objections
from comfy_test.runner.session import Session


class RefusedError(Exception):
    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class HopefulPreparer(Preparer):
    def __init__(self, session: Session, live: Live) -> None:
        super().__init__(session, live)
        self._refusals: dict[str, Answer] = {}

    def refused(self, workflow: Workflow, answer: Answer) -> None:
        """It is then prepared again: with an obstacle, or with the files that it lacked."""
        self._refusals[workflow.name] = answer
        del self._prepared[workflow.name]

    def close(self) -> None:
        if isinstance(self._files, Uploads):
            self._files.take_back()

    def _judge(self, workflow: Workflow, prompt: Json) -> Objections:
        self._files = files = self._files or Uploads(self._session, self._live)
        if (answer := self._refusals.pop(workflow.name, None)) is None:
            return Objections()
        objections = self._objections(workflow, prompt, answer)
        if [value for value in objections.files if files.supply(value, workflow.file)]:
            self._live.note_new_inputs()
            return Objections()
        return objections if objections.faults or objections.needs else Objections(needs=[f"a cure for: {answer}"])
