"""Prepares each workflow once: the frontend converts it, it gets its input files, and the server validates it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from comfy_test.comfyui.client import Answer
from comfy_test.comfyui.workflows import nodes_of
from comfy_test.errors import ServerError
from comfy_test.model.browser import Loaded
from comfy_test.model.finding import listed
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.attached_files import Uploads
from comfy_test.runner.workflows.input_files import InputFiles
from comfy_test.runner.workflows.missing_nodes import judge_missing
from comfy_test.runner.workflows.replacements import replacement_note, replacements_in, with_new_input_names
from comfy_test.runner.workflows.validation import (
    Objections,
    judge_answer,
    misplaced_values,
    workflow_fault,
)

ADD_A_WORKFLOW = "Export one from ComfyUI into example_workflows/, or have --save-workflows write some."
_FIX = "Open the workflow in ComfyUI, fix it and save it again."


@dataclass(frozen=True)
class Prepared:
    """A workflow as an API-format prompt, with the evidence from validating it."""

    prompt: Json = field(default_factory=dict)
    evidence: tuple[Evidence, ...] = ()
    obstacle: str | None = None
    """Why the workflow can't run, if it can't. The pack is at fault only if a finding is an error."""
    next_step: str | None = None
    stand_ins: tuple[str, ...] = ()
    has_unknown_nodes: bool = False
    has_broken_node: bool = False
    """Whether the workflow uses a node for which registration has reported an error."""
    judged: bool = False
    """Whether the workflow could be validated, because the lane has all that it names."""

    def stand_ins_of(self, node_ids: Iterable[str]) -> list[str]:
        """Return the stand-in files that these nodes name."""
        values = [value for each in node_ids for value in self.prompt.get(each, {}).get("inputs", {}).values()]
        return [name for name in self.stand_ins if name in values]

    @property
    def seeds(self) -> dict[str, int]:
        """The values of the prompt's seed inputs, by `node id.input`."""
        nodes = ((node_id, node) for node_id, node in self.prompt.items() if isinstance(node, dict))
        inputs = ((node_id, *item) for node_id, node in nodes for item in node.get("inputs", {}).items())
        return {f"{node_id}.{name}": v for node_id, name, v in inputs if "seed" in name.lower() and type(v) is int}


class Preparer:
    """Loads, converts and validates workflows, and keeps each result for later levels."""

    def __init__(self, session: Session, runtime: Runtime) -> None:
        self._session, self._runtime = session, runtime
        self._loaded: dict[str, Loaded] = {}
        self._prepared: dict[str, Prepared] = {}
        self._files: InputFiles | None = None

    def load(self, workflow: Workflow) -> Loaded:
        """Load a workflow onto the canvas. The first load also converts it to a prompt."""
        loaded = self._runtime.page().load(workflow, workflow.name not in self._loaded, self.replacements(workflow))
        self._loaded.setdefault(workflow.name, loaded)
        return loaded

    def give_up(self, workflow: Workflow, fault: Evidence) -> None:
        """Record that a workflow made the page or the server fail, so that later levels don't try it again."""
        self._prepared[workflow.name] = _stopped_by(fault)

    def prepared(self, workflow: Workflow) -> Prepared:
        """Return the prepared form of a workflow, and prepare it if this is the first call for it."""
        if workflow.name not in self._prepared:
            try:
                self._prepared[workflow.name] = self._prepare(workflow)
            except (PageFaultError, ServerError) as error:
                self.give_up(
                    workflow, self._runtime.explain(error, f"while {workflow.file} was validated", workflow.name)
                )
        return self._prepared[workflow.name]

    @property
    def input_files(self) -> InputFiles:
        """The input files that the workflows were given."""
        self._files = self._files or InputFiles(self._session, self._runtime.sidecar)
        return self._files

    def report_lack_of_nodes(self) -> None:
        """Report a pack that registers no node, if all its workflows use nodes whose pack is unknown."""
        every = self._prepared.values()
        if every and not self._runtime.pack.nodes and all(each.has_unknown_nodes for each in every):
            message = "The pack registers no node, and each of its workflows uses a node that nothing registers."
            hint = "If those nodes are the pack's, list them in NODE_CLASS_MAPPINGS. If not, name their pack as a peer."
            self._session.report(Evidence("no-nodes", message, hint, file="__init__.py", doubtful=True))

    def close(self) -> None:
        """Clean up the input files. There is nothing to do here, because they are removed with the lane."""

    def load_fault(self, workflow: Workflow, loaded: Loaded) -> Evidence | None:
        """Return the finding for a workflow that the frontend failed to load, or None if there is none."""
        node, error = next(iter(loaded.unbuilt.items()), (None, loaded.error))
        if not error:
            return None
        when = f"as {node} is constructed" if node else f"as {workflow.file} loads"
        if thrown := self._runtime.scripts.thrown(error, when, workflow.name):
            return thrown
        # Placeholders for missing nodes can make the frontend fail. The missing nodes are reported later.
        if loaded.missing:
            return None
        message = f"The frontend can't load {workflow.file}: {error.splitlines()[0][:300]}"
        return workflow_fault(workflow, "workflow-load-failed", message, _FIX)

    def _prepare(self, workflow: Workflow) -> Prepared:
        if workflow.problem:
            return _stopped_by(unreadable(workflow))
        runtime, replaced = self._runtime, self.replacements(workflow)
        if workflow.shape == "api":
            kinds = dict.fromkeys(kind for kind, _ in nodes_of(workflow))
            missing = tuple(kind for kind in kinds if kind not in runtime.definitions and kind not in replaced)
            loaded = Loaded(missing=missing, prompt=workflow.graph)
        else:
            loaded = self._loaded.get(workflow.name) or self.load(workflow)
        if (fault := self.load_fault(workflow, loaded)) and not loaded.missing:
            return _stopped_by(fault)
        if loaded.missing:
            objections = judge_missing(
                workflow, loaded.missing, runtime.pack.nodes, self._session.source, runtime.definitions
            )
        else:
            objections = self._judge(workflow, loaded.prompt)
        stand_ins = tuple(self._stand_ins(loaded.prompt, objections))
        evidence = [*filter(None, [fault]), *objections.faults, *objections.doubts]
        if workflow.shape == "editor" and not evidence:
            evidence += misplaced_values(workflow, loaded, runtime.definitions, runtime.pack.nodes)
        if replaced:
            evidence.append(replacement_note(workflow, replaced))
        obstacle, next_step = _obstacle_in(objections)
        if stand_ins and not obstacle:
            message = f"{workflow.file} runs on a stand-in for {listed(stand_ins)}, which the pack doesn't ship."
            hint = "Ship the file anywhere in the pack, under that name, to test with the real one."
            evidence.append(Evidence("stand-in-input", message, hint, file=workflow.file, workflow=workflow.name))
        errors = (each for each in self._session.reported if each.severity == "error" and not each.workflow)
        return Prepared(
            loaded.prompt,
            tuple(evidence),
            obstacle,
            next_step,
            stand_ins,
            has_unknown_nodes=bool(objections.unknown),
            has_broken_node=any(node in each.message for each in errors for node in objections.undescribed),
            judged=not objections.needs,
        )

    def _judge(self, workflow: Workflow, prompt: Json) -> Objections:
        files = self.input_files
        while True:
            answer = self._runtime.server().api.judge_prompt(prompt)
            objections = self._objections(workflow, prompt, answer)
            # Each file can be supplied only once, so this ends.
            if not [value for value in objections.files if files.supply(value, workflow.file)]:
                return objections
            self._runtime.note_new_inputs()

    def _objections(self, workflow: Workflow, prompt: Json, answer: Answer) -> Objections:
        as_judged = with_new_input_names(prompt, self.replacements(workflow))
        return judge_answer(workflow, as_judged, answer, self._runtime.definitions, self._runtime.pack.nodes)

    def replacements(self, workflow: Workflow) -> Json:
        """Return the server's replacements for the node types of a workflow that no longer exist."""
        return replacements_in(workflow, self._runtime.replacements, self._runtime.definitions)

    def _stand_ins(self, prompt: Json, objections: Objections) -> Iterator[str]:
        """Return the stand-ins that a prompt names, including those that an earlier workflow was given."""
        values = (
            value for node in prompt.values() if isinstance(node, dict) for value in node.get("inputs", {}).values()
        )
        named = {value for value in values if isinstance(value, str)}
        return iter(sorted(named & set(self._files.stand_ins if self._files else ()) - set(objections.files)))


def _obstacle_in(objections: Objections) -> tuple[str | None, str | None]:
    """Return why a workflow can't run and the next step, or None twice if it can run."""
    if objections.undescribed:
        reason = f"uses {listed(objections.undescribed)}, which ComfyUI can't describe. See the finding of registration"
        return reason, "Fix that node's definition."
    if objections.faults:
        return objections.faults[0].message, objections.faults[0].hint
    if objections.needs:
        return f"needs {listed(objections.needs, 3)}", " ".join(dict.fromkeys(objections.needs.values()))
    return None, None


def unreadable(workflow: Workflow) -> Evidence:
    """Return the finding for a workflow whose file could not be read."""
    message = f"{workflow.file} can't be read: {workflow.problem}."
    return workflow_fault(workflow, "workflow-unreadable", message, "Export the workflow from ComfyUI again.")


def _stopped_by(fault: Evidence) -> Prepared:
    return Prepared(evidence=(fault,), obstacle=fault.message, next_step=fault.hint)


class RefusedError(Exception):
    """Raised when a server with no probe refuses a workflow as it is queued. It holds the server's response."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class UnvalidatedPreparer(Preparer):
    """The preparer for a server with no probe, where /prompt runs whatever it accepts.

    A workflow therefore counts as valid until the server refuses to queue it.
    """

    def __init__(self, session: Session, runtime: Runtime) -> None:
        super().__init__(session, runtime)
        self._refusals: dict[str, Answer] = {}

    def refused(self, workflow: Workflow, answer: Answer) -> None:
        """Record a refusal, so that the workflow is prepared again with an obstacle or its missing files."""
        self._refusals[workflow.name] = answer
        del self._prepared[workflow.name]

    def close(self) -> None:
        """Delete the input files that were uploaded to the server, as far as that is possible."""
        if isinstance(self._files, Uploads):
            self._files.delete_uploads()

    def _judge(self, workflow: Workflow, prompt: Json) -> Objections:
        self._files = files = self._files or Uploads(self._session, self._runtime)
        if (answer := self._refusals.pop(workflow.name, None)) is None:
            return Objections()
        objections = self._objections(workflow, prompt, answer)
        if [value for value in objections.files if files.supply(value, workflow.file)]:
            self._runtime.note_new_inputs()
            return Objections()
        return objections if objections.faults or objections.needs else Objections(needs={f"a fix for: {answer}": _FIX})
