"""Queues a workflow once, and follows it until it ends, hangs or crashes the server."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from comfy_test.comfyui.progress import Progress
from comfy_test.errors import ServerError
from comfy_test.model import event as ev
from comfy_test.model.finding import counted
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.diagnosis.exceptions import explained
from comfy_test.runner.observations import (
    NodeEnded,
    NodeFailed,
    NodeStarted,
    Observation,
    PromptSeen,
    WorkerDied,
    failure_in,
    of_prompt,
)
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.attached.server import AttachedServer
from comfy_test.runner.server.crashes import explain_end, explain_hang
from comfy_test.runner.server.deadlocks import DeadlockWatch
from comfy_test.runner.server.page import logged_in
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.outcomes import PromptOutcome, judge_run, on_stand_ins
from comfy_test.runner.workflows.outputs import absent_files
from comfy_test.runner.workflows.prepare import RefusedError
from comfy_test.runner.workflows.resources import gib_of, usage_of
from comfy_test.runner.workflows.submit import Submitter
from comfy_test.runner.workflows.validation import judge_answer

_LISTEN_SECONDS = 0.25
_HISTORY_SECONDS = 2
_ANNOUNCE_SECONDS = 20
_FOLLOW_UP_SECONDS = 30
_ANSWER_SECONDS = 20
"""How long a node may do nothing after it has sent the page a message, before it is taken to wait for its user."""
_IDLE_SHARE = 0.1
_CORE_MESSAGES = ("status", "execut", "progress", "feature_flags", "logs")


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
        self.progress = Progress("")
        self._running: NodeStarted | None = None
        self._announced, self._is_own = 0.0, True
        self._asked: tuple[NodeStarted, float, float] | None = None
        """The node that last sent the page a message of its own, with the time and the server's processor time."""
        self._deadlocks = DeadlockWatch(self._session, self._server)
        self.leaves_server_busy = False
        self.failure: NodeFailed | None = None
        """The exception that ended the prompt, if one did."""
        self.shown: Json = {}
        """The `outputs` of the prompt's history entry, after the prompt has ended."""

    @property
    def observations(self) -> list[Observation]:
        """The probe's observations since this run was set up, without those of any other prompt."""
        return of_prompt(self._server.observations.since(self._mark), self.prompt_id)[0]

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
            said = f"ComfyUI refused {self.workflow.file} when it was queued: {answer}"
            refusal = Evidence("workflow-invalid", said, "Look at what the pack's scripts change in the prompt.")
            stop, *rest = objections.faults or [refusal]
            return PromptOutcome(tuple(rest), replace(stop, effect="stopped"))
        self.prompt_id = str(answer.prompt_id)
        progress = self.progress = Progress(self.prompt_id)
        # A node that holds the interpreter's lock stalls every request, and that must not stall this loop.
        quick_client, asked = self._server.api.within(0.5), began
        while not progress.finished:
            messages, down_seconds = submitter.listen(_LISTEN_SECONDS)
            for message in messages:
                if (node_id := progress.take(message)) and unprobed:
                    unprobed.note_running(node_id, self._prepared.prompt.get(node_id, {}).get("class_type", ""))
            self._emit_node_events()
            if not (progress.finished or unprobed) and (question := self._unanswered(messages)):
                self.leaves_server_busy = True
                return replace(self._judged(progress), stop=question)
            if not progress.finished and time.monotonic() - asked > _HISTORY_SECONDS:
                with suppress(ServerError):
                    if entry := quick_client.get_history(progress.prompt_id):
                        progress.take_history(entry)
                asked = time.monotonic()
            if not progress.finished and (fault := self._stopped(time.monotonic() - began, down_seconds)):
                self._session.nodes_stuck.add(fault.node)
                stop = replace(fault, cause=(fault.code, fault.node)) if fault.node else fault
                return replace(self._judged(progress), stop=stop)
        if unprobed:
            unprobed.note_running(None)
        self._emit_node_events()
        self.failure = failure_in(self.observations, progress.error) if progress.error else None
        self.shown = (self._server.api.get_history(progress.prompt_id) or {}).get("outputs", {})
        return self._judged(progress).plus([*self._unshown(progress), *self._follow_ups()])

    def _unanswered(self, messages: Iterable[Json]) -> Evidence | None:
        """Return the evidence that a node waits for its user: it sent the page a message, and has been idle since."""
        runtime, child = self._runtime, self._server.child
        if not (runtime.pack.routes and runtime.scripts.urls):  # An answer comes from a script, through a route.
            return None
        if any(not str(each.get("type")).startswith(_CORE_MESSAGES) for each in messages):
            node = self._last_started()
            self._asked = (node, time.monotonic(), usage_of(child)[1]) if node and node.node in runtime.nodes else None
        if not self._asked or time.monotonic() - self._asked[1] < _ANSWER_SECONDS:
            return None
        (node, _, used), self._asked = self._asked, None
        if node != self._last_started() or usage_of(child)[1] - used > _IDLE_SHARE * _ANSWER_SECONDS:
            return None
        hint = "Ship a workflow in which that node does not pause, or exclude this one under [test.workflows]."
        message = f"{node.node} (node {node.node_id}) sent the page a message, and then waited."
        return Evidence("node-hangs", message, hint, node=node.node, need=f"its user's answer to {node.node}")

    def _last_started(self) -> NodeStarted | None:
        return _last_started_in(self.observations)

    def _unshown(self, progress: Progress) -> Iterator[Evidence]:
        """Yield the evidence that a workflow which reached its end has nothing to show, or shows a missing file."""
        prompt, definitions = self._prepared.prompt, self._runtime.definitions
        if progress.error or self._session.job.attached:
            return
        started = {each.node for each in self.observations if isinstance(each, NodeStarted)}
        if started and not (self.shown or any(definitions.get(node, {}).get("output_node") for node in started)):
            message = f"{self.workflow.file} ended, and none of its output nodes ran."
            yield Evidence("no-output-ran", message, "A node blocked them. Ship a workflow that also gets past it.")
        for node_id, name in absent_files(self._session, self.shown):
            if (node := prompt.get(node_id, {}).get("class_type")) in self._runtime.nodes:
                message = f"{node} (node {node_id}) shows the file {name}, which does not exist."
                hint = "Users get a broken preview. Check the `filename`, `subfolder` and `type` that the node returns."
                where = self._session.location(self._runtime.pack.nodes[node])
                yield Evidence("output-file-missing", message, hint, node=node, cause=("unshown", node), **where)

    def _follow_ups(self) -> Iterator[Evidence]:
        """Yield a note if other prompts were queued, once they have ended, so that none runs in the next workflow."""
        server = self._server
        if not of_prompt(server.observations.since(self._mark), self.prompt_id)[1]:
            return
        self._session.events.step("Waiting for the prompts that the workflow has queued")
        is_idle = False
        with suppress(ServerError):
            is_idle = wait_until(lambda: not any(server.api.get_queue().values()), _FOLLOW_UP_SECONDS, 0.2)
        self.leaves_server_busy = not is_idle
        others = of_prompt(server.observations.since(self._mark), self.prompt_id)[1]
        message = f"While {self.workflow.file} ran, the pack queued {counted(len(others), 'further prompt')}, which "
        message += "ran and " if is_idle else f"had not ended after {_FOLLOW_UP_SECONDS} s and "
        message += "was not judged." if len(others) == 1 else "were not judged."
        yield Evidence("prompt-not-judged", message, "Ship such a prompt as a workflow of its own to have it tested.")

    def _emit_node_events(self) -> None:
        began = self._began
        for seen in self._server.observations.since(self._emitted) if self._on_clock else ():
            self._emitted += 1
            if isinstance(seen, PromptSeen) and seen.kind == "prompt_started":
                self._is_own = seen.prompt_id == self.prompt_id
            elif isinstance(seen, NodeStarted) and self._is_own:
                self._running, self._announced = seen, seen.clock
                at = round(max(0, seen.clock - began), 3)
                self._starts[seen.node_id] = seen.clock
                self._session.events.emit(ev.NodeStarted(node_id=seen.node_id, node=seen.node, at=at))
            elif isinstance(seen, NodeEnded) and self._is_own:
                self._running = None
                meter, at = self._session.meter, round(max(0, seen.clock - began), 3)
                vram = meter.peak(self._starts.get(seen.node_id, began), seen.clock) if meter else None
                self._session.events.emit(
                    ev.NodeEnded(
                        node_id=seen.node_id, at=at, vram_gb=gib_of(vram), torch_vram_gb=gib_of(seen.torch_peak)
                    )
                )
        if (node := self._running) and (now := time.monotonic()) - self._announced > _ANNOUNCE_SECONDS:
            self._announced = now
            self._session.events.step(f"{node.node} (node {node.node_id}) has run for {now - node.clock:.0f} s")

    def _judged(self, progress: Progress) -> PromptOutcome:
        outcome = judge_run(self._session, self._prepared, progress, self.observations, self._runtime.nodes)
        # A node that logs an exception and then fails has one fault, and not two.
        logged = list(logged_in(self._session, self._server))
        outcome = outcome.plus([each for each in logged if not (outcome.stop and each.node == outcome.stop.node)])
        if not (self._prepared.offer or self._prepared.part):
            return outcome
        self._session.logged_on_stand_ins.update(each.cause for each in logged if each.cause)
        return on_stand_ins(outcome)

    def _stopped(self, seconds: float, down_seconds: float) -> Evidence | None:
        """Return the finding for a run that will never end by itself, or None if it may still end."""
        session, server, limits = self._session, self._server, self._session.job.limits
        most = min(limits.workflow_seconds, session.job.config.stand_ins.seconds if self._prepared.offer else math.inf)
        # This is read first, so that all observations of a dead server are on disk.
        dead = server.has_ended
        seen = self.observations
        died = next((each for each in seen if isinstance(each, WorkerDied)), None)
        last = _last_started_in(seen)
        if not (dead or died or seconds > most or down_seconds > limits.socket_down_seconds):
            return self._deadlocks.check(last.node if last else None)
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
        what = f"Timed out after {most} s in {label}"
        found = explain_hang(session, server, "node-hangs", what, node)
        advice = "If the workflow only needs more time, raise --timeout, or `timeout` under [test.workflows]."
        return replace(found, hint=f"{found.hint} {advice}")


def _last_started_in(seen: list[Observation]) -> NodeStarted | None:
    return next((each for each in reversed(seen) if isinstance(each, NodeStarted)), None)
