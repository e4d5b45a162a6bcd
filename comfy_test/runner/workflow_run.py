"""Runs the job's workflows, one verdict each. Both execution levels are this, with a different way to queue."""

from __future__ import annotations

import time
from contextlib import ExitStack
from dataclasses import replace

from comfy_test.errors import ServerError
from comfy_test.model import event as ev
from comfy_test.model.finding import finding
from comfy_test.model.workflow import Workflow
from comfy_test.runner.attached.files import downloaded
from comfy_test.runner.attached.preparation import HopefulPreparer, RefusedError
from comfy_test.runner.goldens import compare_goldens
from comfy_test.runner.gpu.memory import judge_held
from comfy_test.runner.levels import Bench
from comfy_test.runner.observations import NodeStarted
from comfy_test.runner.outcomes import Outcome
from comfy_test.runner.outputs import keep_outputs
from comfy_test.runner.preparation import Prepared
from comfy_test.runner.prompt_run import PromptRun
from comfy_test.runner.repeats import Repeats
from comfy_test.runner.resources import sampled
from comfy_test.runner.session import Skipped
from comfy_test.runner.sidecar_client import PageFaultError
from comfy_test.runner.ways import Way


def run_workflows(bench: Bench, way: type[Way]) -> None:
    if not bench.session.job.workflows:
        raise Skipped("the pack has no workflow")
    statuses = set()
    for workflow in bench.session.job.workflows:
        try:
            ended = _verdict_on(bench, workflow, way)
        except Skipped as no_server:
            if not bench.session.job.attached:
                raise
            ended = ev.WorkflowEnded(workflow=workflow.name, status="skipped", error=str(no_server))
        bench.session.events.emit(ended)
        statuses.add(ended.status)
    if statuses == {"skipped"}:
        raise Skipped("no workflow could run")


def _verdict_on(bench: Bench, workflow: Workflow, way: type[Way]) -> ev.WorkflowEnded:
    if workflow.excluded:
        return ev.WorkflowEnded(workflow=workflow.name, status="skipped", error=workflow.excluded)
    if workflow not in bench.session.workflows:
        return ev.WorkflowEnded(workflow=workflow.name, status="skipped", error="the change can't affect it")
    prepared = bench.preparer.prepared(workflow)
    errors = [found for found in bench.session.report_all(prepared.findings) if found.severity == "error"]
    if prepared.obstacle:
        return ev.WorkflowEnded(workflow=workflow.name, status="fail" if errors else "skipped", error=prepared.obstacle)
    try:
        return _Run(bench, workflow, prepared).verdict(way)
    except RefusedError as refusal:
        assert isinstance(bench.preparer, HopefulPreparer)
        bench.preparer.refused(workflow, refusal.answer)
        return _verdict_on(bench, workflow, way)


class _Run:
    def __init__(self, bench: Bench, workflow: Workflow, prepared: Prepared) -> None:
        self._bench, self._workflow, self._prepared = bench, workflow, prepared
        self._session, self._live = bench.session, bench.live
        self._server = bench.live.server()
        self._mark = self._server.observations.mark()
        self._seconds = 0.0
        self._outcome = Outcome()
        # Under both execution levels, the later one alone repeats.
        repeats = self._session.level == "execution" or "execution" not in self._session.job.levels
        self._times = self._session.job.repeat if repeats else 1
        self._repeats = Repeats(bench, self._times)

    def verdict(self, way: type[Way]) -> ev.WorkflowEnded:
        name = self._workflow.name
        self._session.events.step(f"Running {name}")
        try:
            with ExitStack() as held:
                self._run(way, held)
        except (PageFaultError, ServerError) as error:
            if not self._outcome.failure:  # Else it only follows from that.
                fault = self._live.explain(error, f"while {self._workflow.file} ran", name)
                self._outcome = Outcome((*self._outcome.findings, fault), failure=fault.message)
        outcome = self._outcome
        self._session.workflow_ran |= not outcome.need
        stamped = [
            found if found.workflow else found.model_copy(update={"workflow": name}) for found in outcome.findings
        ]
        errors = [found.message for found in self._session.report_all(stamped) if found.severity == "error"]
        if outcome.need:
            message, hint = (
                f"{self._workflow.file} stopped: it needs {outcome.need}.",
                "Run it where that is to be had.",
            )
            self._session.report(finding("warning", "workflow-not-run", message, hint, workflow=name))
        if outcome.failure:
            self._live.stop()  # Whatever state it left must not decide the next workflow's verdict.
        error_text = outcome.failure or next(iter(errors), None)
        return ev.WorkflowEnded(
            workflow=name,
            status="fail" if error_text else "skipped" if outcome.need else "pass",
            seconds=self._seconds,
            error=error_text or (outcome.need and f"needs {outcome.need}"),
            nodes_ran=tuple(dict.fromkeys(started.node for started in self._started())),
            runs=self._repeats.runs,
        )

    def _run(self, kind: type[Way], held: ExitStack) -> None:
        session, server, name = self._session, self._server, self._workflow.name
        if server.has_run:
            server.api.free_memory()  # ComfyUI does that while the page loads.
        way = kind(self._bench, self._workflow, held)
        if server.has_run:  # Nothing of the last workflow may be served from the cache in this one.
            server.clear_cache(self._mark)
        server.has_run = True
        server.seed(session.job.seed)
        if self._times > 1:
            server.trace(True)
        first, outputs = self._first_run(way)
        if not (self._outcome.failure or self._outcome.need):
            goldens = compare_goldens(session, name, outputs)
            self._outcome = replace(self._outcome, findings=(*self._outcome.findings, *goldens))
            if self._times > 1:
                self._outcome = self._repeats.after(first, way, self._outcome)
        if session.gpu and not self._outcome.failure:
            own = [node for node in dict.fromkeys(seen.node for seen in self._started()) if node in self._live.nodes]
            kept = judge_held(*server.free_vram(), self._workflow.file, own)
            self._outcome = replace(self._outcome, findings=(*self._outcome.findings, *kept))
        if self._times > 1 and not self._outcome.failure:  # A hook may use this server next.
            server.trace(False)
            server.seed(session.job.seed)

    def _first_run(self, way: Way) -> tuple[PromptRun, list[ev.OutputKept]]:
        """The one that is filmed and measured, and whose outputs are kept."""
        way.begin()
        began = time.monotonic()
        self._session.events.emit(ev.WorkflowStarted(workflow=self._workflow.name, seeds=self._prepared.seeds))
        run = PromptRun(self._bench, self._workflow, began, on_clock=True)
        with sampled(self._session, self._server.child, began):
            try:
                self._outcome = run.follow(way)
                copies = downloaded(self._session, self._server.api, run.shown) if self._session.job.attached else None
                outputs = keep_outputs(self._session, self._workflow.name, self._prepared.prompt, run.shown, copies)
            finally:
                self._seconds = way.end() or time.monotonic() - began
        way.keep_evidence()
        return run, outputs

    def _started(self) -> list[NodeStarted]:
        return [seen for seen in self._server.observations.since(self._mark) if isinstance(seen, NodeStarted)]
