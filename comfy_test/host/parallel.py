"""The code that runs several lanes at a time. Ctrl-C, or a usage error in one lane, stops all of them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial

from comfy_test.host.io.signals import setting_on_signal, stop_when
from comfy_test.host.output.recording import LaneRun

Task = Callable[[], Sequence["Task"]]

_POLL_SECONDS = 0.2


def run_all(lanes: Sequence[Callable[[], LaneRun]], jobs: int) -> list[LaneRun]:
    """Run the lanes, and return their results in order. After an interrupt, lanes that never began are left out."""
    return _run_in_sequence(lanes) if jobs <= 1 else _run_in_parallel(lanes, jobs)


def _run_in_sequence(lanes: Sequence[Callable[[], LaneRun]]) -> list[LaneRun]:
    done = []
    for lane in lanes:
        done.append(lane())
        if done[-1].results.interrupted:
            break
    return done


def _run_in_parallel(lanes: Sequence[Callable[[], LaneRun]], jobs: int) -> list[LaneRun]:
    done: dict[int, LaneRun] = {}

    def attempt(number: int) -> list[Task]:
        done[number] = lanes[number]()
        return []

    try:
        work_through((partial(attempt, number) for number in range(len(lanes))), jobs)
    except KeyboardInterrupt:
        # If the interrupt came between two lanes, the finished lanes must not look like the whole run.
        if len(done) < len(lanes) and not any(run.results.interrupted for run in done.values()):
            raise
    return [done[number] for number in sorted(done)]


def work_through(tasks: Iterable[Task], jobs: int) -> None:
    """Run tasks in `jobs` threads. The tasks that a task returns run before all others.

    An error or a signal is raised after the running tasks have ended.
    """
    asked, waiting = threading.Event(), deque(tasks)
    running: set[Future[Sequence[Task]]] = set()
    errors: list[BaseException] = []
    with setting_on_signal(asked), ThreadPoolExecutor(jobs, initializer=stop_when, initargs=(asked,)) as pool:
        while running or (waiting and not asked.is_set()):
            while waiting and len(running) < jobs and not asked.is_set():
                running.add(pool.submit(waiting.popleft()))
            # On Windows, a wait with no timeout ignores Ctrl-C.
            ended, running = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
            for future in ended:
                if error := future.exception():
                    errors.append(error)
                    asked.set()
                else:
                    waiting.extendleft(reversed(future.result()))
    if asked.is_set():
        raise errors[0] if errors else KeyboardInterrupt
