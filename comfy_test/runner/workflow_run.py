"""Runs the job's workflows, one verdict each. Both execution levels are this, with a different way to queue."""

from __future__ import annotations

import time
from contextlib import ExitStack, suppress

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.comfyui.progress import Progress
from comfy_test.errors import ServerError
from comfy_test.model import event as ev
from comfy_test.model.finding import Finding, finding
from comfy_test.model.workflow import Workflow
from comfy_test.runner.diagnosis import explained
from comfy_test.runner.endings import explain_end, explain_hang
from comfy_test.runner.levels import Bench
from comfy_test.runner.models import tell_models
from comfy_test.runner.observations import NodeEnded, NodeStarted, WorkerDied
from comfy_test.runner.outcomes import Outcome, judge_run
from comfy_test.runner.outputs import keep_outputs
from comfy_test.runner.preparation import Prepared
from comfy_test.runner.refusals import judge_answer
from comfy_test.runner.resources import sampled
from comfy_test.runner.session import Skipped
from comfy_test.runner.sidecar_client import PageFaultError
from comfy_test.runner.ways import Way

_LISTEN_SECONDS = 0.1
_HISTORY_SECONDS = 2
_CLEARING_SECONDS = 10


def run_workflows(bench: Bench, way: type[Way]) -> None:
    if not bench.session.job.workflows:
        raise Skipped("the pack has no workflow")
    statuses = set()
    for workflow in bench.session.job.workflows:
        ended = _verdict_on(bench, workflow, way)
        bench.session.events.emit(ended)
        statuses.add(ended.status)
    tell_models(bench.session)
    if statuses == {"skipped"}:
        raise Skipped("no workflow could run")


def _verdict_on(bench: Bench, workflow: Workflow, way: type[Way]) -> ev.WorkflowEnded:
    if workflow.excluded:
        return ev.WorkflowEnded(workflow=workflow.name, status="skipped", error=workflow.excluded)
    prepared = bench.preparer.prepared(workflow)
    errors = [found for found in bench.session.report_all(prepared.findings) if found.severity == "error"]
    if prepared.obstacle:
        return ev.WorkflowEnded(workflow=workflow.name, status="fail" if errors else "skipped", error=prepared.obstacle)
    return _Run(bench, workflow, prepared).verdict(way)


class _Run:
    def __init__(self, bench: Bench, workflow: Workflow, prepared: Prepared) -> None:
        self._bench, self._workflow, self._prepared = bench, workflow, prepared
        self._session, self._live = bench.session, bench.live
        self._server = bench.live.server()
        self._mark = self._told = self._server.observations.mark()
        self._seconds = 0.0
        self._outcome = Outcome()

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
        )

    def _run(self, kind: type[Way], held: ExitStack) -> None:
        if self._server.has_run:
            self._server.api.free_memory()
        way = kind(self._bench, self._workflow, held)
        # /free only asks. Nothing of the last workflow may be served from the cache in this one.
        if self._server.has_run:
            self._server.wait_for_signal("cache_cleared", self._mark, _CLEARING_SECONDS)
        self._server.has_run = True
        self._server.seed(self._session.job.seed)
        way.begin()
        began = time.monotonic()
        self._session.events.emit(ev.WorkflowStarted(workflow=self._workflow.name, seeds=self._prepared.seeds))
        with sampled(self._session, self._server.child, began):
            try:
                self._outcome = self._follow(way, began)
            finally:
                self._seconds = way.end() or time.monotonic() - began
        way.keep_evidence()

    def _follow(self, way: Way, began: float) -> Outcome:
        answer = way.queue()
        if not answer.accepted:
            # It was accepted a moment ago, so a script or a check of the pack's has changed its mind.
            live = self._live
            objections = judge_answer(self._workflow, self._prepared.prompt, answer, live.definitions, live.nodes)
            return Outcome(tuple(objections.faults), failure=f"ComfyUI refused it when it was queued: {answer}")
        progress = Progress(str(answer.prompt_id))
        # A node that holds the interpreter's lock stalls every request, and that must not stall this loop.
        impatient, asked = ComfyUIClient(self._server.api.base_url, seconds=0.5), began
        while not progress.finished:
            messages, down_seconds = way.listen(_LISTEN_SECONDS)
            for message in messages:
                progress.take(message)
            self._tell_nodes(began)
            if not progress.finished and time.monotonic() - asked > _HISTORY_SECONDS:
                with suppress(ServerError):
                    if entry := impatient.get_history(progress.prompt_id):
                        progress.take_history(entry)
                asked = time.monotonic()
            if not progress.finished and (fault := self._stopped(time.monotonic() - began, down_seconds)):
                return Outcome((*self._judged(progress).findings, fault), failure=fault.message)
        self._tell_nodes(began)
        shown = (self._server.api.get_history(progress.prompt_id) or {}).get("outputs", {})
        keep_outputs(self._session, self._workflow.name, self._prepared.prompt, shown)
        return self._judged(progress)

    def _tell_nodes(self, began: float) -> None:
        for seen in self._server.observations.since(self._told):
            self._told += 1
            if isinstance(seen, NodeStarted):
                at = round(max(0, seen.clock - began), 3)
                self._session.events.emit(ev.NodeStarted(node_id=seen.node_id, node=seen.node, at=at))
            elif isinstance(seen, NodeEnded):
                self._session.events.emit(ev.NodeEnded(node_id=seen.node_id, at=round(max(0, seen.clock - began), 3)))

    def _judged(self, progress: Progress) -> Outcome:
        seen = self._server.observations.since(self._mark)
        return judge_run(self._session, self._prepared, progress, seen, self._live.nodes)

    def _stopped(self, seconds: float, down_seconds: float) -> Finding | None:
        """The finding for a run that will never end by itself."""
        session, server, limits = self._session, self._server, self._session.job.limits
        dead = server.exit_code is not None  # Asked first: all that it ever said is then on disk.
        seen = server.observations.since(self._mark)
        died = seen[-1] if seen and isinstance(seen[-1], WorkerDied) else None
        if not (dead or died or seconds > limits.workflow_seconds or down_seconds > limits.socket_down_seconds):
            return None
        last = next(reversed(self._started()), None)
        node, label = (last.node, f"{last.node} (node {last.node_id})") if last else (None, "the workflow")
        if dead:
            return explain_end(session, server, f"while {label} ran", node)
        if died:
            hint = "Raise an ordinary exception. This one ends the thread that runs workflows, until ComfyUI restarts."
            return explained(session, died.error, f"{label} ended ComfyUI's worker", ("node-raised", hint), node=node)
        if down_seconds > limits.socket_down_seconds:
            what = f"ComfyUI's socket was down for {limits.socket_down_seconds} s while {label} ran"
            return explain_hang(session, server, "socket-down", what, node)
        return explain_hang(
            session, server, "node-hangs", f"Timed out after {limits.workflow_seconds} s in {label}", node
        )

    def _started(self) -> list[NodeStarted]:
        return [seen for seen in self._server.observations.since(self._mark) if isinstance(seen, NodeStarted)]
