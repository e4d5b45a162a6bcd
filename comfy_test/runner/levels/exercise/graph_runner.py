"""Runs generated graphs one after another on the real server. A hang or a crash affects only its own graph."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import psutil
import requests

from comfy_test.comfyui.client import Answer
from comfy_test.comfyui.progress import Progress
from comfy_test.comfyui.socket import MessageSocket
from comfy_test.errors import ServerError
from comfy_test.model.workflow import Json
from comfy_test.runner.diagnosis.failures import logged_evidence
from comfy_test.runner.levels.exercise.graphs import Graph
from comfy_test.runner.observations import (
    DeviceAsked,
    Frame,
    LeftBehind,
    Logged,
    NodeEnded,
    NodeFailed,
    NodeStarted,
    OutputFault,
    Raised,
    WorkerDied,
    failure_in,
    of_prompt,
)
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.crashes import busy_stack, explain_end, explain_hang
from comfy_test.runner.server.deadlocks import DeadlockWatch
from comfy_test.runner.server.kit_client import ask_the_kit
from comfy_test.runner.server.process import Server
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.stand_ins.offer import offered
from comfy_test.runner.workflows.stand_ins.partial import SINK

Ending = Literal["passed", "refused", "raised", "hung", "crashed"]
"""How a graph ended. `crashed` means that ComfyUI exited, or that the thread which runs nodes died or deadlocked."""

CANCEL_SECONDS = 3
"""How long a node may go on after Cancel."""
_UNDER_WAY_SECONDS = 0.3
_SPARE_BYTES = 2**30
_RECOVERY_SECONDS = 3
_RECOVERY_SECONDS_WITH_FORKS = 0.5
"""How long an interrupted node may take to end if the server is forked, as a restart then takes no longer."""
_ROUTINE = ("status", "executing", "executed", "progress_state", "execution_start", "execution_cached")
_NOTHING = Graph({"0": {"class_type": SINK, "inputs": {"source": 0}}}, "0")


@dataclass(frozen=True)
class Result:
    """What happened when one graph was submitted."""

    ending: Ending
    seconds: float = 0
    started: bool = False
    """Whether the node under test was called."""
    cached: bool = False
    at: str | None = None
    """The id of the node that raised, or was running."""
    raised: Raised | None = None
    failure: NodeFailed | None = None
    """The record of the exception, if one ended the prompt."""
    faults: tuple[OutputFault, ...] = ()
    logged: tuple[Logged, ...] = ()
    left: tuple[LeftBehind, ...] = ()
    cpu_seconds: float = 0
    """The processor time of the node under test."""
    is_idle: bool = False
    """Whether the server hardly used the processor while the graph hung."""
    device_requests: tuple[DeviceAsked, ...] = ()
    lost_steps: bool = False
    """Whether a sampler ran fewer steps than the graph asks for."""
    queued_more: bool = False
    """Whether a node queued a prompt of its own."""
    answer: Answer | None = None
    """The server's response, if it refused the graph."""
    end: Evidence | None = None
    """The finding that describes a hang or a crash."""
    sent_messages: bool = False
    """Whether the node sent the frontend a message, such as its progress or a request for input."""
    shown: Json = field(default_factory=dict)

    @property
    def reached(self) -> bool:
        """Whether the node under test was called or was taken from the cache."""
        return self.started or self.cached

    @property
    def has_run(self) -> bool:
        """Whether the graph passed and reached the node under test."""
        return self.ending == "passed" and self.reached


class GraphRunner(ExitStack):
    """Submits graphs to the server, and recovers or restarts the server after a hang or a crash."""

    def __init__(self, session: Session, runtime: Runtime) -> None:
        super().__init__()
        self._session, self._runtime = session, runtime
        self._connected: tuple[Server, MessageSocket] | None = None

    def run(self, graph: Graph, seconds: float, extra: Json | None = None, limit_memory: bool = False) -> Result:
        """Run a graph for at most `seconds`, and return what happened.

        With `limit_memory`, allocating more than one further GiB fails, instead of filling the lane's memory.
        """
        server, socket = self._connect()
        bound = _bounded(server) if limit_memory and not self._session.gpu else ExitStack()
        with offered(self._runtime, graph.offer) as capped, bound:
            result = self._follow(server, socket, graph, seconds, extra)
        result = replace(result, lost_steps=bool(capped.steps))
        if result.ending == "hung":
            self._recover(server)
        elif result.ending == "crashed" or result.queued_more or any(left.differing for left in result.left):
            self._runtime.stop()
        return result

    def ignores_cancel(self, graph: Graph) -> list[Frame]:
        """Run a graph, and press Cancel while its node runs. Return the node's stack if it is still running later."""
        server, socket = self._connect()
        mark, frames = server.observations.mark(), []
        with suppress(ServerError), ExitStack() if self._session.gpu else _bounded(server, 2 * _SPARE_BYTES):
            answer = server.api.post_prompt(graph.prompt_to_post, socket.client_id, graph.frontend_extra_data())
            progress = Progress(answer.prompt_id or "")

            def has_ended() -> bool:
                for message in socket.receive(0.05):
                    progress.take(message)
                return progress.finished or server.has_ended or not answer.prompt_id

            def has_started() -> bool:
                starts = (each for each in server.observations.since(mark) if isinstance(each, NodeStarted))
                return any(each.node_id == graph.target for each in starts)

            wait_until(lambda: has_ended() or has_started(), self._session.job.config.exercise.node_seconds)
            if not wait_until(has_ended, _UNDER_WAY_SECONDS):
                server.api.interrupt()
            if not wait_until(has_ended, CANCEL_SECONDS):
                frames = busy_stack(self._session, server) if has_started() else []
                self._recover(server)
        server.take_logged()  # The case is far from an ordinary input, so nothing else about it is judged.
        if server.has_ended:
            self._runtime.stop()
        return frames

    def forget(self) -> Result:
        """Clear ComfyUI's cache, which keeps earlier graphs' outputs with --cache-lru, or with 128 GB of free memory.

        A busy worker misses /free until it has run another prompt, so a trivial graph follows the request.
        """
        with suppress(ServerError):  # If the server is gone, the graph shows that.
            self._connect()[0].api.free_memory()
        return self.run(_NOTHING, 60)

    def _follow(
        self, server: Server, socket: MessageSocket, graph: Graph, seconds: float, extra: Json | None
    ) -> Result:
        mark, began, sent_messages = server.observations.mark(), time.monotonic(), False
        name = graph.prompt.get(graph.target, {}).get("class_type", "the workflow")
        progress, deadlocks, deadlock = Progress(""), DeadlockWatch(self._session, server), None
        with suppress(ServerError):
            answer = server.api.within(seconds).post_prompt(graph.prompt_to_post, socket.client_id, extra)
            if not answer.prompt_id:
                return Result("refused", answer=answer)
            progress = Progress(answer.prompt_id)
            while not progress.finished and time.monotonic() - began < seconds:
                messages = socket.receive(0.1)
                if not messages and (_has_stopped(server, mark) or (deadlock := deadlocks.check(name))):
                    break
                for message in messages:
                    progress.take(message)
                    sent_messages = sent_messages or (
                        progress.node_id == graph.target and message.get("type") not in _ROUTINE
                    )
        if not progress.prompt_id:
            # The server's sockets close a moment before its exit code is available.
            wait_until(lambda: server.has_ended, 1)
        seen, others = of_prompt(server.observations.since(mark), progress.prompt_id)
        starts = [each for each in seen if isinstance(each, NodeStarted)]
        logged = server.take_logged()
        # A thread that raises between two prompts belongs to no graph.
        strays = filter(None, (logged_evidence(self._session, each) for each in logged if not each.node))
        self._session.report_all(replace(each, input="generated") for each in strays)
        result = Result(
            "passed",
            time.monotonic() - began,
            started=any(each.node_id == graph.target for each in starts),
            cached=graph.target in progress.cached,
            at=starts[-1].node_id if starts else None,
            faults=tuple(each for each in seen if isinstance(each, OutputFault)),
            logged=tuple(each for each in logged if each.node),
            left=tuple(each for each in seen if isinstance(each, LeftBehind) and each.node_id == graph.target),
            cpu_seconds=sum(each.cpu for each in seen if isinstance(each, NodeEnded) and each.node_id == graph.target),
            device_requests=tuple(each for each in seen if isinstance(each, DeviceAsked)),
            queued_more=bool(others and progress.prompt_id),
            sent_messages=sent_messages,
            shown=progress.outputs,
        )
        if progress.finished:
            if not progress.error:
                return result
            failure = failure_in(seen, progress.error)
            return replace(result, ending="raised", at=failure.node_id, raised=failure.error, failure=failure)
        if deadlock:
            return replace(result, ending="crashed", end=deadlock)
        if died := next((each for each in seen if isinstance(each, WorkerDied)), None):
            return replace(result, ending="crashed", raised=died.error)
        if server.has_ended:
            return replace(result, ending="crashed", end=explain_end(self._session, server, f"while {name} ran", name))
        what = f"{name} did not end in {seconds:.0f} s"
        end = explain_hang(self._session, server, "node-hangs", what, name)
        return replace(result, ending="hung", end=end, is_idle=server.is_idle())

    def _recover(self, server: Server) -> None:
        """Interrupt the node that hangs, or stop the server if that fails."""
        seconds = _RECOVERY_SECONDS_WITH_FORKS if self._runtime.restarts_by_forking else _RECOVERY_SECONDS
        with suppress(requests.RequestException, ServerError):
            ask_the_kit(server, "abort", {}, seconds)
            api, socket = server.api.within(seconds), self._connect()[1]
            has_ended = wait_until(lambda: not api.get_queue()["queue_running"], seconds)
            if has_ended and self._follow(server, socket, _NOTHING, _RECOVERY_SECONDS, None).ending == "passed":
                return
        self._runtime.stop()

    def _connect(self) -> tuple[Server, MessageSocket]:
        if not self._runtime.is_up:
            self._runtime.stop()
        server = self._runtime.server()
        if self._connected is None or self._connected[0] is not server:
            self.close()
            server.has_run = True
            server.seed(self._session.job.seed)
            self._connected = server, self.enter_context(MessageSocket(server.api.base_url, uuid.uuid4().hex))
        return self._connected


def _has_stopped(server: Server, mark: int) -> bool:
    return server.has_ended or any(isinstance(seen, WorkerDied) for seen in server.observations.since(mark))


@contextmanager
def _bounded(server: Server, spare_bytes: int = _SPARE_BYTES) -> Iterator[None]:
    if not psutil.LINUX:  # Only Linux can set a limit on a process that is already running.
        yield
        return
    process = psutil.Process(server.child.process.pid)
    with suppress(psutil.Error):
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + spare_bytes, psutil.RLIM_INFINITY))
    try:
        yield
    finally:
        with suppress(psutil.Error):
            process.rlimit(psutil.RLIMIT_DATA, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
