"""Real threads wait for real locks here. Each gives up its wait when the test releases the locks."""

import threading

import pytest

from comfy_test.runner.observations import WorkerFrame
from comfy_test.runner.probe.attach import worker_frames
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.deadlocks import own_lock_awaited
from tests.unit.runner.sessions import session_for

SOURCE = """
import contextlib, threading

class Cache:
    def __init__(self):
        self.lock, self.reentrant = threading.Lock(), threading.RLock()

    def get(self):
        with self.lock:  # waits
            pass

    def acquires(self):
        self.lock.acquire()  # waits

    def gives_up(self):
        self.lock.acquire(timeout=60)  # waits

own, busy = Cache(), Cache()
busy.lock.acquire()

def nested(self):
    with self.lock:
        with self.lock:  # waits
            pass

def by_another_name(_):
    with own.lock:
        own.get()

def by_acquire(self):
    self.lock.acquire()
    try:
        self.acquires()
    finally:
        self.lock.release()

def another_lock_of_that_name(self):
    with self.lock:
        busy.get()

def beside_a_reentrant_lock(self):
    with self.reentrant:
        with self.reentrant, busy.lock:  # waits
            pass

def with_a_time_limit(self):
    with self.lock:
        self.gives_up()

def acquired_in_its_try(_):
    try:
        busy.lock.acquire()  # waits
    finally:
        busy.lock.release()

def defined_under_the_lock(self):
    with self.lock:
        def later():
            with self.lock:  # waits
                pass
    self.lock = busy.lock
    later()

def given_up_for_a_while(self):
    with self.lock:
        self.lock.release()
        other = threading.Thread(target=self.lock.acquire)
        other.start()
        other.join()
        self.lock.acquire()  # waits

def prompt_worker(run):
    with contextlib.suppress(RuntimeError):  # The test has released a lock for this thread.
        run(own)
"""
DEADLOCKS = ["nested", "by_another_name", "by_acquire"]
WAITS = [
    *("another_lock_of_that_name", "beside_a_reentrant_lock", "with_a_time_limit", "acquired_in_its_try"),
    *("defined_under_the_lock", "given_up_for_a_while"),
]


def look(names):
    return [WorkerFrame(**each) for each in worker_frames(sorted(names))]


@pytest.mark.parametrize("function", [*DEADLOCKS, *WAITS])
def test_only_a_wait_for_a_lock_that_the_same_thread_holds_is_a_deadlock(tmp_path, function):
    session, names = session_for(tmp_path, {"__init__.py": SOURCE}), {}
    exec(compile(SOURCE, str(session.installed / "__init__.py"), "exec"), names)
    waits = {number for number, line in enumerate(SOURCE.splitlines(), 1) if line.endswith("# waits")}
    worker = threading.Thread(target=names["prompt_worker"], args=[names[function]], daemon=True)
    worker.start()
    assert wait_until(
        lambda: (frames := look(())) and session.in_pack(frames[-1].file) and frames[-1].line in waits, 10
    )

    found = own_lock_awaited(session, look)

    is_own = function in (*DEADLOCKS, "with_a_time_limit", "given_up_for_a_while")
    names["own" if is_own else "busy"].lock.release()
    worker.join()
    assert (found and found[0]) == ("self.lock" if function in DEADLOCKS else None)
