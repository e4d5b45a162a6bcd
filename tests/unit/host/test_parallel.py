import os
import signal
import threading
from types import SimpleNamespace

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.io.signals import interruptible, stoppable
from comfy_test.host.parallel import run_all


def ended(name, interrupted=False):
    return SimpleNamespace(name=name, results=SimpleNamespace(interrupted=interrupted))


def waits_for_ever(begun):
    def lane():
        try:
            begun.wait(30)
            list(stoppable(iter(lambda: threading.Event().wait(30), False)))
        except KeyboardInterrupt:
            return ended("stopped", True)
        return ended("never stopped")

    return lane


def test_lanes_run_that_many_at_a_time_and_keep_their_order():
    together = threading.Barrier(2, timeout=30)
    lanes = [lambda name=name: (together.wait(), ended(name))[1] for name in "abcd"]
    assert [run.name for run in run_all(lanes, 2)] == list("abcd")


def test_ctrl_c_stops_those_that_run_and_starts_no_more():
    begun = threading.Barrier(2, action=lambda: os.kill(os.getpid(), signal.SIGINT))
    with interruptible():
        done = run_all([waits_for_ever(begun), waits_for_ever(begun), lambda: ended("late")], 2)
    assert [run.name for run in done] == ["stopped", "stopped"]


def test_so_does_wrong_usage():
    begun, seen = threading.Barrier(2), []

    def wrong():
        begun.wait(30)
        raise ConfigError("wrong")

    with pytest.raises(ConfigError):
        run_all([lambda: seen.append(waits_for_ever(begun)().name), wrong, lambda: seen.append("late")], 2)
    assert seen == ["stopped"]
