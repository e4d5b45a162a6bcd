"""Runs the job's workflows, and judges each one as passed, failed or skipped.

Both execution levels use this module. They differ only in how they queue a workflow.
"""

from __future__ import annotations

import time
from contextlib import ExitStack
from dataclasses import replace

from comfy_test.errors import ServerError
from comfy_test.model import event as ev
from comfy_test.model.finding import finding
from comfy_test.model.workflow import Workflow
from comfy_test.runner.diagnosis.vram import judge_held
from comfy_test.runner.observations import NodeStarted
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Skipped
from comfy_test.runner.workflows.attached_files import downloaded
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.goldens import compare_goldens
from comfy_test.runner.workflows.outcomes import PromptOutcome
from comfy_test.runner.workflows.outputs import keep_outputs
from comfy_test.runner.workflows.prepare import Prepared, RefusedError, UnvalidatedPreparer
from comfy_test.runner.workflows.prompt import PromptRun
from comfy_test.runner.workflows.repeats import Repeats
from comfy_test.runner.workflows.resources import sampled
from comfy_test.runner.workflows.submit import Submitter


def run_workflows(context: LevelContext, submitter: type[Submitter]) -> None:
    """Run each workflow with the given kind of submitter and emit its result. Raise Skipped if none can run."""
    if not context.session.job.workflows:
        raise Skipped("the pack has no workflow")
    statuses = set()
    for workflow in context.session.job.workflows:
        try:
            ended = _result_of(context, workflow, submitter)
        except Skipped as no_server:
            if not context.session.job.attached:
                raise
            ended = ev.WorkflowEnded(workflow=workflow.name, status="skipped", error=str(no_server))
        context.session.events.emit(ended)
        statuses.add(ended.status)
    if statuses == {"skipped"}:
        raise Skipped("no workflow could run")


def _result_of(context: LevelContext, workflow: Workflow, submitter: type[Submitter]) -> ev.WorkflowEnded:
    """Return a workflow's result. A workflow that is excluded or can't start is judged without running it."""
    if workflow.excluded:
        return ev.WorkflowEnded(workflow=workflow.name, status="skipped", error=workflow.excluded)
    if workflow not in context.session.workflows:
        return ev.WorkflowEnded(workflow=workflow.name, status="skipped", error="the change can't affect it")
    prepared = context.preparer.prepared(workflow)
    errors = [found for found in context.session.report_all(prepared.findings) if found.severity == "error"]
    if prepared.obstacle:
        return ev.WorkflowEnded(workflow=workflow.name, status="fail" if errors else "skipped", error=prepared.obstacle)
    try:
        return _Run(context, workflow, prepared).result(submitter)
    except RefusedError as refusal:
        assert isinstance(context.preparer, UnvalidatedPreparer)
        context.preparer.refused(workflow, refusal.answer)
        return _result_of(context, workflow, submitter)


class _Run:
    """One execution of a workflow that is ready to be queued."""

    def __init__(self, context: LevelContext, workflow: Workflow, prepared: Prepared) -> None:
        self._context, self._workflow, self._prepared = context, workflow, prepared
        self._session, self._runtime = context.session, context.runtime
        self._server = context.runtime.server()
        self._mark = self._server.observations.mark()
        self._seconds = 0.0
        self._outcome = PromptOutcome()
        # If both execution levels run, only the later one repeats.
        repeats = self._session.level == "execution" or "execution" not in self._session.job.levels
        self._times = self._session.job.repeat if repeats else 1
        self._repeats = Repeats(context, self._times)

    def result(self, submitter: type[Submitter]) -> ev.WorkflowEnded:
        """Run the workflow. It fails on any error, is skipped if the lane lacks what it needs, and else passes."""
        name = self._workflow.name
        self._session.events.step(f"Running {name}")
        try:
            with ExitStack() as held:
                self._run(submitter, held)
        except (PageFaultError, ServerError) as error:
            if not self._outcome.failure:  # Otherwise this error is only a result of that failure.
                fault = self._runtime.explain(error, f"while {self._workflow.file} ran", name)
                self._outcome = PromptOutcome((*self._outcome.findings, fault), failure=fault.message)
        outcome = self._outcome
        stamped = [
            found if found.workflow else found.model_copy(update={"workflow": name}) for found in outcome.findings
        ]
        errors = [found.message for found in self._session.report_all(stamped) if found.severity == "error"]
        if outcome.need:
            message, hint = (
                f"{self._workflow.file} stopped: it needs {outcome.need}.",
                "Run the workflow in a lane that has what it needs.",
            )
            self._session.report(finding("warning", "workflow-not-run", message, hint, workflow=name))
        if outcome.failure:
            self._runtime.stop()  # Whatever state it left must not decide the next workflow's verdict.
        error_text = outcome.failure or next(iter(errors), None)
        return ev.WorkflowEnded(
            workflow=name,
            status="fail" if error_text else "skipped" if outcome.need else "pass",
            seconds=self._seconds,
            error=error_text or (outcome.need and f"needs {outcome.need}"),
            nodes_ran=tuple(dict.fromkeys(started.node for started in self._started())),
            runs=self._repeats.runs,
        )

    def _run(self, kind: type[Submitter], held: ExitStack) -> None:
        session, server, name = self._session, self._server, self._workflow.name
        if server.has_run:
            server.api.free_memory()  # ComfyUI frees the memory while the page loads.
        submitter = kind(self._context, self._workflow, held)
        if server.has_run:  # Nothing of the last workflow may be served from the cache in this one.
            server.clear_cache(self._mark)
        server.has_run = True
        server.seed(session.job.seed)
        if self._times > 1:
            server.trace(True)
        first, outputs = self._first_run(submitter)
        if not (self._outcome.failure or self._outcome.need):
            goldens = compare_goldens(session, name, outputs)
            self._outcome = replace(self._outcome, findings=(*self._outcome.findings, *goldens))
            if self._times > 1:
                self._outcome = self._repeats.after(first, submitter, self._outcome)
        if session.gpu and not self._outcome.failure:
            own = [node for node in dict.fromkeys(seen.node for seen in self._started()) if node in self._runtime.nodes]
            kept = judge_held(*server.free_vram(), self._workflow.file, own)
            self._outcome = replace(self._outcome, findings=(*self._outcome.findings, *kept))
        if self._times > 1 and not self._outcome.failure:  # A hook may use this server next.
            server.trace(False)
            server.seed(session.job.seed)

    def _first_run(self, submitter: Submitter) -> tuple[PromptRun, list[ev.OutputKept]]:
        """Run the workflow for the first time. Only this run is recorded and measured, and has its outputs saved."""
        submitter.begin()
        began = time.monotonic()
        self._session.events.emit(ev.WorkflowStarted(workflow=self._workflow.name, seeds=self._prepared.seeds))
        run = PromptRun(self._context, self._workflow, began, on_clock=True)
        with sampled(self._session, self._server.child, began):
            try:
                self._outcome = run.follow(submitter)
                copies = downloaded(self._session, self._server.api, run.shown) if self._session.job.attached else None
                outputs = keep_outputs(self._session, self._workflow.name, self._prepared.prompt, run.shown, copies)
            finally:
                self._seconds = submitter.end() or time.monotonic() - began
        submitter.keep_evidence()
        return run, outputs

    def _started(self) -> list[NodeStarted]:
        return [seen for seen in self._server.observations.since(self._mark) if isinstance(seen, NodeStarted)]
