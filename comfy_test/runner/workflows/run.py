"""Runs the job's workflows, and judges each one as passed, failed or skipped.

Both execution levels use this module. They differ only in how they queue a workflow.
"""

from __future__ import annotations

import time
from contextlib import ExitStack
from dataclasses import replace

from comfy_test.errors import ServerError
from comfy_test.model import event as ev
from comfy_test.model.workflow import Workflow
from comfy_test.runner.diagnosis.vram import judge_held
from comfy_test.runner.observations import NodeStarted
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Skipped
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.verdict.policy import ruling_on
from comfy_test.runner.workflows.attached_files import downloaded
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.goldens import compare_goldens
from comfy_test.runner.workflows.outcomes import PromptOutcome
from comfy_test.runner.workflows.outputs import keep_outputs
from comfy_test.runner.workflows.prepare import ADD_A_WORKFLOW, Prepared, RefusedError, UnvalidatedPreparer
from comfy_test.runner.workflows.prompt import PromptRun
from comfy_test.runner.workflows.repeats.runs import Repeats
from comfy_test.runner.workflows.resources import sampled
from comfy_test.runner.workflows.stand_in_control import controlled
from comfy_test.runner.workflows.submit import Submitter, extra_data_of


def run_workflows(context: LevelContext, submitter: type[Submitter]) -> None:
    """Run each workflow with the given kind of submitter and emit its result. Raise Skipped if none can run."""
    if not context.session.job.workflows:
        raise Skipped("the pack has no workflow", ADD_A_WORKFLOW)
    statuses = set()
    for workflow in context.session.job.workflows:
        try:
            ended = _result_of(context, workflow, submitter)
        except Skipped as no_server:
            if not context.session.job.attached:
                raise
            ended = _skipped(workflow, str(no_server), "Restart ComfyUI, and run again.")
        context.session.events.emit(ended)
        statuses.add(ended.status)
    context.preparer.report_lack_of_nodes()
    if statuses == {"skipped"}:
        raise Skipped("no workflow could run")


def _skipped(workflow: Workflow, reason: str, next_step: str | None) -> ev.WorkflowEnded:
    return ev.WorkflowEnded(workflow=workflow.name, status="skipped", error=reason, next_step=next_step)


def _result_of(context: LevelContext, workflow: Workflow, submitter: type[Submitter]) -> ev.WorkflowEnded:
    """Return a workflow's result. A workflow that is excluded or can't start is judged without running it."""
    if workflow.excluded:
        return _skipped(workflow, workflow.excluded, "Check -W, and the lists under [test.workflows].")
    if workflow not in context.session.workflows:
        return _skipped(workflow, "the change can't affect it", "Save the workflow's file to run it again.")
    prepared = context.preparer.prepared(workflow)
    errors = [found for found in context.session.report_all(prepared.evidence) if found.severity == "error"]
    if prepared.obstacle and (errors or prepared.has_broken_node):
        return ev.WorkflowEnded(workflow=workflow.name, status="fail", error=prepared.obstacle)
    if prepared.obstacle:
        return _skipped(workflow, prepared.obstacle, prepared.next_step)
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
        self._seconds, self._is_spoilt = 0.0, False
        self._nodes_ran: tuple[str, ...] = ()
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
            if not self._outcome.stop:  # Otherwise this error is only a result of that failure.
                fault = self._runtime.explain(error, f"while {self._workflow.file} ran", name)
                self._outcome = replace(self._outcome, stop=fault)
        stop = self._outcome.stop
        every = [*filter(None, [stop]), *self._outcome.evidence]
        found = self._session.report_all(replace(each, workflow=each.workflow or name) for each in every)
        # An `ignore` rule can't make a workflow pass that did not reach its end.
        errors = [stop.message] if stop and ruling_on(stop) == "error" else []
        errors += [each.message for each in found if each.severity == "error"]
        reason, next_step = self._why_skipped(stop) if stop and not errors else (None, None)
        if self._is_spoilt or (stop and not stop.need):
            self._runtime.stop()  # Whatever state it left must not decide the next workflow's verdict.
        self._session.nodes_ran.update(self._nodes_ran)
        return ev.WorkflowEnded(
            workflow=name,
            status="fail" if errors else "skipped" if stop else "pass",
            seconds=self._seconds,
            error=errors[0] if errors else reason,
            next_step=next_step,
            nodes_ran=self._nodes_ran,
            runs=self._repeats.runs,
        )

    def _why_skipped(self, stop: Evidence) -> tuple[str, str]:
        """Return the reason and the next step for a workflow that stopped through no proven fault of the pack."""
        if ruling_on(stop) in ("warning", "note"):
            return stop.message, stop.hint
        reason, next_step = f"needs {stop.need}", stop.hint
        if not stop.need:
            cause = (
                "the node refuses the stand-in"
                if stop.with_other_input is None
                else "the stand-in's size gives a failure"
            )
            reason = f"needs {stop.stand_in}, as {cause}"
            next_step = "Ship that file anywhere in the pack, under the same name."
        message = f"{self._workflow.file} stopped: it {reason}."
        detail = "\n\n".join(filter(None, [stop.message, stop.detail]))
        found = Evidence("workflow-not-run", message, next_step, workflow=self._workflow.name, detail=detail)
        # What the lane lacks is nothing that the author could ship.
        self._session.report(replace(found, effect="harmless") if stop.need else found)
        return reason, next_step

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
        if not (stop := self._outcome.stop):
            self._outcome = self._outcome.plus(compare_goldens(session, name, outputs))
            if self._times > 1:
                self._outcome = self._repeats.after(first, submitter, self._outcome)
        elif stop.stand_in and first.progress.error and ruling_on(stop) == "error":
            node_id, extra = str(first.progress.error.get("node_id")), extra_data_of(self._workflow)
            stop = controlled(self._context, self._prepared, stop, node_id, extra, self._seconds)
            self._outcome = replace(self._outcome, stop=stop)
        has_failed = self._outcome.stop and not self._outcome.stop.need
        if session.gpu and not has_failed:
            own = [node for node in self._nodes_ran if node in self._runtime.nodes]
            self._outcome = self._outcome.plus(judge_held(*server.free_vram(), self._workflow.file, own))
        if self._times > 1 and not has_failed:  # A hook may use this server next.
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
                self._nodes_ran = tuple(dict.fromkeys(s.node for s in run.observations if isinstance(s, NodeStarted)))
                self._is_spoilt = run.leaves_server_busy
                self._seconds = submitter.end() or time.monotonic() - began
        submitter.keep_evidence()
        return run, outputs
