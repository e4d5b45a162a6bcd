"""The level `shrink`, which removes parts of each failed workflow as long as it still fails in the same way."""

from __future__ import annotations

import time
from collections.abc import Hashable
from dataclasses import dataclass

from comfy_test.comfyui.client import input_name_of
from comfy_test.model.finding import counted
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.levels.exercise.confirmation import write_workflow
from comfy_test.runner.levels.exercise.graph_runner import GraphRunner
from comfy_test.runner.levels.exercise.graphs import Graph
from comfy_test.runner.levels.shrink.candidates import smaller_forms
from comfy_test.runner.session import Skipped
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.stand_ins.offer import offered

_SECONDS = 120
"""The time limit for shrinking one workflow."""
_Symptoms = dict[Hashable, str]
"""Maps each symptom, which is a key for one way in which a prompt fails, to the id of the failing node."""


def run(context: LevelContext) -> None:
    """Write the smallest form of each failed workflow that still fails, as an API-format file."""
    session, runtime = context.session, context.runtime
    faults = [found for found in session.reported if found.severity == "error" and found.workflow]
    if not (failed := [each for each in session.workflows if each.name in {found.workflow for found in faults}]):
        raise Skipped("no workflow failed")
    with GraphRunner(session, runtime) as graph_runner:
        shrunk = [
            _shrink(context, graph_runner, each, {found.node for found in faults if found.workflow == each.name})
            for each in failed
        ]
    runtime.stop()  # The failures may have left state in the server, which must not affect a later level.
    if not any(shrunk):
        raise Skipped(
            "no node fails when the workflow is posted to the API, so the fault lies in loading or queueing it"
        )


def _shrink(context: LevelContext, graph_runner: GraphRunner, workflow: Workflow, blamed: set[str | None]) -> bool:
    """Shrink one workflow, and return whether its failure could be repeated."""
    session, prepared = context.session, context.preparer.prepared(workflow)
    prompt = {
        key: {"class_type": node["class_type"], "inputs": node.get("inputs", {})}
        for key, node in prepared.prompt.items()
        if isinstance(node, dict) and "class_type" in node
    }
    session.events.step(f"Making {workflow.name} smaller")
    tester, size = _PromptTester(context, graph_runner), len(prompt)
    with offered(context.runtime, prepared.offer):
        first = tester.symptoms(prompt, session.job.limits.workflow_seconds) if prompt else {}
        if not first:
            return False
        symptom = next((each for each, key in first.items() if prompt[key]["class_type"] in blamed), next(iter(first)))
        failing, deadline = first[symptom], time.monotonic() + _SECONDS
        while form := tester.first_with(symptom, failing, prompt, deadline):
            prompt = form
    path = write_workflow(session, "shrunk", workflow.name, prompt)
    message = f"{path} fails in the same way, with {counted(len(prompt), 'node')} in place of {size}."
    if time.monotonic() >= deadline:
        message += f" The search ended after {_SECONDS} s, so a smaller one may exist."
    hint = "To keep it as a test, copy it into example_workflows/tests/."
    node = prompt[failing]["class_type"]
    session.report(Evidence("workflow-shrunk", message, hint, node=node, workflow=workflow.name, example=path))
    return True


@dataclass(frozen=True)
class _PromptTester:
    """Validates and runs prompts, and returns how each one fails."""

    context: LevelContext
    graph_runner: GraphRunner

    def first_with(self, symptom: Hashable, failing: str, prompt: Json, deadline: float) -> Json | None:
        """Return the first smaller form in which the same node has the symptom, or None."""
        for form in smaller_forms(prompt, failing, self.context.runtime.definitions):
            if (seconds := deadline - time.monotonic()) <= 0:
                break
            if self.symptoms(form, seconds).get(symptom) == failing:
                return form
        return None

    def symptoms(self, prompt: Json, seconds: float) -> _Symptoms:
        """Return how a prompt fails. A timeout counts only if the prompt had a workflow's full time limit."""
        self.graph_runner.forget()  # A node that comes from the cache would hide its fault.
        answer = self.context.runtime.server().api.judge_prompt(prompt)
        if not answer.accepted:
            errors = ((key, error) for key, entry in answer.node_errors.items() for error in entry.get("errors", ()))
            return {(key, e.get("type"), input_name_of(e)): key for key, e in errors}
        most, graph = self.context.session.job.limits.workflow_seconds, Graph(prompt, "")
        result = self.graph_runner.run(graph, min(seconds, most), graph.frontend_extra_data())
        found: _Symptoms = {(f.node_id, f.code): str(f.node_id) for f in result.faults if not f.tolerated}
        if result.at and result.ending != "passed" and (result.ending != "hung" or seconds >= most):
            place = result.raised and (result.raised.type, result.raised.frames[-1:])
            found = {(result.at, result.ending, place): result.at, **found}
        return {symptom: key for symptom, key in found.items() if key in prompt}
