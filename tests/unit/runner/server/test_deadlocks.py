import pytest

from comfy_test.runner.observations import Frame
from comfy_test.runner.server.deadlocks import own_lock_awaited
from tests.unit.runner.sessions import session_for

SOURCE = """
def run(self):
    with open(file), self.lock:  # enters
        call()  # inside
        with self.lock:  # nested
            pass
        def later():
            with self.lock:  # closure
                pass
    with self.lock: sleep(9)  # one line
    with self.third:  # another lock
        pass
    self.lock.acquire()  # acquires
    try:
        call()  # before release
    finally:
        self.lock.release()
    try:
        self.lock.acquire()  # acquires in try
    finally:
        self.lock.release()
    self.lock.acquire(timeout=9)  # gives up
    with open(file):
        with open(file):  # opens
            pass
"""


@pytest.mark.parametrize(
    ("own", "other", "lock"),
    [
        (["inside", "enters"], [], "self.lock"),
        (["nested"], [], "self.lock"),
        (["inside", "acquires"], [], "self.lock"),
        (["before release", "enters"], [], "self.lock"),
        (["inside", "closure"], [], "self.lock"),
        (["inside", "enters"], ["enters"], "self.lock"),
        (["inside", "nested"], ["inside"], None),
        (["enters"], [], None),
        (["closure"], [], None),
        (["inside", "one line"], [], None),
        (["inside", "another lock"], [], None),
        (["inside", "gives up"], [], None),
        (["acquires in try"], [], None),
        (["opens"], [], None),
    ],
)
def test_only_a_wait_for_a_lock_that_the_same_thread_holds_is_a_deadlock(tmp_path, own, other, lock):
    session = session_for(tmp_path, {"__init__.py": SOURCE})
    lines = {line.partition("# ")[2]: number for number, line in enumerate(SOURCE.splitlines(), 1)}

    def stack(marks):
        return [Frame(file=str(session.installed / "__init__.py"), line=lines[mark], name="run") for mark in marks]

    assert own_lock_awaited(session, stack(own), [stack(other)]) == lock
