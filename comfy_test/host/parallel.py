"""Runs lanes some at a time. Ctrl-C, or wrong usage that one of them meets, stops them all."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from comfy_test.host.output.recording import LaneRun
from comfy_test.host.signals import setting_on_signal, stop_when

_BREATH_SECONDS = 0.2


def run_all(lanes: Sequence[Callable[[], LaneRun]], jobs: int) -> list[LaneRun]:
    """In the order given. A lane that had not begun by an interruption is left out."""
    return _in_turn(lanes) if jobs <= 1 else _side_by_side(lanes, jobs)


def _in_turn(lanes: Sequence[Callable[[], LaneRun]]) -> list[LaneRun]:
    done = []
    for lane in lanes:
        done.append(lane())
        if done[-1].results.interrupted:
            break
    return done


def _side_by_side(lanes: Sequence[Callable[[], LaneRun]], jobs: int) -> list[LaneRun]:
    asked = threading.Event()

    def attempt(lane: Callable[[], LaneRun]) -> LaneRun | None:
        try:
            return None if asked.is_set() else lane()
        except BaseException:
            asked.set()
            raise

    with setting_on_signal(asked), ThreadPoolExecutor(jobs, initializer=stop_when, initargs=(asked,)) as pool:
        futures = [pool.submit(attempt, lane) for lane in lanes]
        while not all(future.done() for future in futures):
            wait(futures, _BREATH_SECONDS)  # On Windows, a wait with no end takes no Ctrl-C.
    done = [run for future in futures if (run := future.result())]
    if len(done) < len(lanes) and not any(run.results.interrupted for run in done):
        raise KeyboardInterrupt  # It came between two lanes. Those that passed must not pass for the whole.
    return done
