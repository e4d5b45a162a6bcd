"""Gets a workflow ready, once: the frontend converts it, it gets its input files, and the server judges it.

With no probe, /prompt runs what it accepts. So a workflow counts as sound until its real queueing is refused.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from comfy_test.comfyui.client import Answer
from comfy_test.comfyui.workflows import nodes_of
from comfy_test.errors import ServerError
from comfy_test.model.browser import Loaded
from comfy_test.model.finding import Finding, finding, listed
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Session
from comfy_test.runner.workflows.attached_files import Uploads
from comfy_test.runner.workflows.input_files import InputFiles
from comfy_test.runner.workflows.replacements import replacement_note, replacements_in, with_new_input_names
from comfy_test.runner.workflows.validation import (
    Objections,
    judge_answer,
    judge_missing,
    shorter_widget_lists,
    workflow_fault,
)


@dataclass(frozen=True)
class Prepared:
    prompt: Json = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    obstacle: str | None = None
    """Why it can't run, if it can't. That is the pack's fault only if one of the findings is an error."""
    stand_ins: tuple[str, ...] = ()
    judged: bool = False
    """The server saw it, and had all that it names."""

    @property
    def seeds(self) -> dict[str, int]:
        nodes = ((node_id, node) for node_id, node in self.prompt.items() if isinstance(node, dict))
        inputs = ((node_id, *item) for node_id, node in nodes for item in node.get("inputs", {}).items())
        return {f"{node_id}.{name}": v for node_id, name, v in inputs if "seed" in name.lower() and type(v) is int}


class Preparer:
    def __init__(self, session: Session, runtime: Runtime) -> None:
        self._session, self._runtime = session, runtime
        self._loaded: dict[str, Loaded] = {}
        self._prepared: dict[str, Prepared] = {}
        self._files: InputFiles | None = None

    def load(self, workflow: Workflow) -> Loaded:
        """Puts it on the canvas. It is converted the first time."""
        loaded = self._runtime.page().load(workflow, workflow.name not in self._loaded, self._replacements(workflow))
        self._loaded.setdefault(workflow.name, loaded)
        return loaded

    def give_up(self, workflow: Workflow, fault: Finding) -> None:
        """It brought the page or the server down, and would again."""
        self._prepared[workflow.name] = _stopped_by(fault)

    def prepared(self, workflow: Workflow) -> Prepared:
        if workflow.name not in self._prepared:
            try:
                self._prepared[workflow.name] = self._prepare(workflow)
            except (PageFaultError, ServerError) as error:
                self.give_up(
                    workflow, self._runtime.explain(error, f"while {workflow.file} was validated", workflow.name)
                )
        return self._prepared[workflow.name]

    def close(self) -> None:
        """What workflows were given goes with the lane."""

    def load_fault(self, workflow: Workflow, loaded: Loaded) -> Finding | None:
        node, error = next(iter(loaded.unbuilt.items()), (None, loaded.error))
        if not error:
            return None
        when = f"as {node} is constructed" if node else f"as {workflow.file} loads"
        if thrown := self._runtime.scripts.thrown(error, when, workflow.name):
            return thrown
        if loaded.missing:  # Stand-ins for absent nodes can trip the frontend. That they are absent is told later.
            return None
        message = f"The frontend can't load {workflow.file}: {error.splitlines()[0][:300]}"
        hint = "Open it in ComfyUI, mend it and save it again."
        return workflow_fault(workflow, "workflow-load-failed", message, hint)

    def _prepare(self, workflow: Workflow) -> Prepared:
        if workflow.problem:
            return _stopped_by(unreadable(workflow))
        runtime, replaced = self._runtime, self._replacements(workflow)
        if workflow.shape == "api":
            kinds = dict.fromkeys(kind for kind, _ in nodes_of(workflow))
            missing = tuple(kind for kind in kinds if kind not in runtime.definitions and kind not in replaced)
            loaded = Loaded(missing=missing, prompt=workflow.graph)
        else:
            loaded = self._loaded.get(workflow.name) or self.load(workflow)
        if (fault := self.load_fault(workflow, loaded)) and not loaded.missing:
            return _stopped_by(fault)
        if loaded.missing:
            objections = judge_missing(workflow, loaded.missing, runtime.pack.nodes, self._session.source)
        else:
            objections = self._judge(workflow, loaded.prompt)
        stand_ins = tuple(self._stand_ins(loaded.prompt, objections))
        findings = [*filter(None, [fault]), *objections.faults]
        if workflow.shape == "editor" and not findings:
            findings += shorter_widget_lists(workflow, loaded.graph, runtime.pack.nodes)
        if replaced:
            findings.append(replacement_note(workflow, replaced))
        obstacle = objections.faults[0].message if objections.faults else None
        if objections.needs and not obstacle:
            obstacle = f"needs {listed(dict.fromkeys(objections.needs), 3)}"
        elif stand_ins and not obstacle:
            message = f"{workflow.file} runs on a stand-in for {listed(stand_ins)}, which the pack doesn't ship."
            hint = "Ship the file anywhere in the pack, under that name, to test with the real one."
            findings.append(
                finding("note", "stand-in-input", message, hint, file=workflow.file, workflow=workflow.name)
            )
        return Prepared(loaded.prompt, tuple(findings), obstacle, stand_ins, judged=not objections.needs)

    def _judge(self, workflow: Workflow, prompt: Json) -> Objections:
        self._files = files = self._files or InputFiles(self._session, self._runtime.sidecar)
        while True:
            answer = self._runtime.server().api.judge_prompt(prompt)
            objections = self._objections(workflow, prompt, answer)
            # Each file can be supplied only once, so this ends.
            if not [value for value in objections.files if files.supply(value, workflow.file)]:
                return objections
            self._runtime.note_new_inputs()

    def _objections(self, workflow: Workflow, prompt: Json, answer: Answer) -> Objections:
        as_judged = with_new_input_names(prompt, self._replacements(workflow))
        return judge_answer(workflow, as_judged, answer, self._runtime.definitions, self._runtime.pack.nodes)

    def _replacements(self, workflow: Workflow) -> Json:
        return replacements_in(workflow, self._runtime.replacements, self._runtime.definitions)

    def _stand_ins(self, prompt: Json, objections: Objections) -> Iterator[str]:
        """Also those that an earlier workflow was given."""
        values = (
            value for node in prompt.values() if isinstance(node, dict) for value in node.get("inputs", {}).values()
        )
        named = {value for value in values if isinstance(value, str)}
        return iter(sorted(named & (self._files.stand_ins if self._files else set()) - set(objections.files)))


def unreadable(workflow: Workflow) -> Finding:
    message = f"{workflow.file} can't be read: {workflow.problem}."
    return workflow_fault(workflow, "workflow-unreadable", message, "Export it from ComfyUI again.")


def _stopped_by(fault: Finding) -> Prepared:
    return Prepared(findings=(fault,), obstacle=fault.message)


class RefusedError(Exception):
    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class UnvalidatedPreparer(Preparer):
    def __init__(self, session: Session, runtime: Runtime) -> None:
        super().__init__(session, runtime)
        self._refusals: dict[str, Answer] = {}

    def refused(self, workflow: Workflow, answer: Answer) -> None:
        """It is then prepared again: with an obstacle, or with the files that it lacked."""
        self._refusals[workflow.name] = answer
        del self._prepared[workflow.name]

    def close(self) -> None:
        if isinstance(self._files, Uploads):
            self._files.take_back()

    def _judge(self, workflow: Workflow, prompt: Json) -> Objections:
        self._files = files = self._files or Uploads(self._session, self._runtime)
        if (answer := self._refusals.pop(workflow.name, None)) is None:
            return Objections()
        objections = self._objections(workflow, prompt, answer)
        if [value for value in objections.files if files.supply(value, workflow.file)]:
            self._runtime.note_new_inputs()
            return Objections()
        return objections if objections.faults or objections.needs else Objections(needs=[f"a cure for: {answer}"])
