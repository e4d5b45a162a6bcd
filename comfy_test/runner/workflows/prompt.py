"""Queues a workflow once, and follows it until it ends, hangs or crashes the server."""

from __future__ import annotations

import time
from contextlib import suppress

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.comfyui.progress import Progress
from comfy_test.errors import ServerError
from comfy_test.model import event as ev
from comfy_test.model.finding import Finding
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.diagnosis.exceptions import explained
from comfy_test.runner.observations import NodeEnded, NodeStarted, Observation, WorkerDied
from comfy_test.runner.server.attached.server import AttachedServer
from comfy_test.runner.server.crashes import explain_end, explain_hang
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.outcomes import PromptOutcome, judge_run
from comfy_test.runner.workflows.prepare import RefusedError
from comfy_test.runner.workflows.resources import gib_of
from comfy_test.runner.workflows.submit import Submitter
from comfy_test.runner.workflows.validation import judge_answer

_LISTEN_SECONDS = 0.25
_HISTORY_SECONDS = 2


class PromptRun:
    """One run of a workflow on the server."""

    def __init__(self, context: LevelContext, workflow: Workflow, began: float, on_clock: bool) -> None:
        """Set up the run. With `on_clock`, the nodes' times are emitted as events, counted from `began`."""
        self.workflow, self._prepared = workflow, context.preparer.prepared(workflow)
        self._session, self._runtime = context.session, context.runtime
        self._server = context.runtime.server()
        self._mark = self._emitted = self._server.observations.mark()
        self._began, self._on_clock = began, on_clock
        self._starts: dict[str, float] = {}
        self.prompt_id = ""
        self.shown: Json = {}
        """The `outputs` of the prompt's history entry, after the prompt has ended."""

    @property
    def observations(self) -> list[Observation]:
        """The probe's observations since this run was set up."""
        return self._server.observations.since(self._mark)

    def follow(self, submitter: Submitter) -> PromptOutcome:
        """Queue the workflow, wait until it ends or can't go on, and return its outcome."""
        began = self._began
        answer = submitter.queue()
        unprobed = self._server if isinstance(self._server, AttachedServer) else None
        if unprobed:
            unprobed.prompt_id = answer.prompt_id
            if not answer.accepted:
                unprobed.withdraw()  # ComfyUI runs the branches that it has no objection to.
                raise RefusedError(answer)
        if not answer.accepted:
            # The workflow passed validation a moment ago, so a script or a check of the pack now behaves differently.
            runtime = self._runtime
            objections = judge_answer(self.workflow, self._prepared.prompt, answer, runtime.definitions, runtime.nodes)
            return PromptOutcome(tuple(objections.faults), failure=f"ComfyUI refused it when it was queued: {answer}")
        self.prompt_id = str(answer.prompt_id)
        progress = Progress(self.prompt_id)
        # A node that holds the interpreter's lock stalls every request, and that must not stall this loop.
        quick_client, asked = ComfyUIClient(self._server.api.base_url, seconds=0.5), began
        while not progress.finished:
            messages, down_seconds = submitter.listen(_LISTEN_SECONDS)
            for message in messages:
                if (node_id := progress.take(message)) and unprobed:
                    unprobed.note_running(node_id, self._prepared.prompt.get(node_id, {}).get("class_type", ""))
            self._emit_node_events()
            if not progress.finished and time.monotonic() - asked > _HISTORY_SECONDS:
                with suppress(ServerError):
                    if entry := quick_client.get_history(progress.prompt_id):
                        progress.take_history(entry)
                asked = time.monotonic()
            if not progress.finished and (fault := self._stopped(time.monotonic() - began, down_seconds)):
                return PromptOutcome((*self._judged(progress).findings, fault), failure=fault.message)
        if unprobed:
            unprobed.note_running(None)
        self._emit_node_events()
        self.shown = (self._server.api.get_history(progress.prompt_id) or {}).get("outputs", {})
        return self._judged(progress)

    def _emit_node_events(self) -> None:
        began = self._began
        for seen in self._server.observations.since(self._emitted) if self._on_clock else ():
            self._emitted += 1
            if isinstance(seen, NodeStarted):
                at = round(max(0, seen.clock - began), 3)
                self._starts[seen.node_id] = seen.clock
                self._session.events.emit(ev.NodeStarted(node_id=seen.node_id, node=seen.node, at=at))
            elif isinstance(seen, NodeEnded):
                meter, at = self._session.meter, round(max(0, seen.clock - began), 3)
                vram = meter.peak(self._starts.get(seen.node_id, began), seen.clock) if meter else None
                self._session.events.emit(
                    ev.NodeEnded(
                        node_id=seen.node_id, at=at, vram_gb=gib_of(vram), torch_vram_gb=gib_of(seen.torch_peak)
                    )
                )

    def _judged(self, progress: Progress) -> PromptOutcome:
        return judge_run(self._session, self._prepared, progress, self.observations, self._runtime.nodes)

    def _stopped(self, seconds: float, down_seconds: float) -> Finding | None:
        """Return the finding for a run that will never end by itself, or None if it may still end."""
        session, server, limits = self._session, self._server, self._session.job.limits
        # This is read first, so that all observations of a dead server are on disk.
        dead = server.exit_code is not None
        seen = self.observations
        died = seen[-1] if seen and isinstance(seen[-1], WorkerDied) else None
        if not (dead or died or seconds > limits.workflow_seconds or down_seconds > limits.socket_down_seconds):
            return None
        last = next((each for each in reversed(seen) if isinstance(each, NodeStarted)), None)
        if dead and session.job.attached:  # The socket's last messages are lost when the server dies.
            last = None
        node, label = (last.node, f"{last.node} (node {last.node_id})") if last else (None, "the workflow")
        if dead:
            return explain_end(session, server, f"while {label} ran", node)
        if died:
            hint = "Raise an ordinary exception. This one ends the thread that runs workflows, until ComfyUI restarts."
            return explained(session, died.error, f"{label} ended ComfyUI's worker", ("node-raised", hint), node=node)
        if down_seconds > limits.socket_down_seconds:
            what = f"ComfyUI's socket was down for {limits.socket_down_seconds} s while {label} ran"
            return explain_hang(session, server, "socket-down", what, node)
        what = f"Timed out after {limits.workflow_seconds} s in {label}"
        found = explain_hang(session, server, "node-hangs", what, node)
        advice = "If the workflow only needs more time, raise --timeout, or `timeout` under [test.workflows]."
        return found.model_copy(update={"hint": f"{found.hint} {advice}"})
