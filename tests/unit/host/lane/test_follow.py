import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from comfy_test.errors import BrokenError
from comfy_test.executors.base import State
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.lane import follow as following
from comfy_test.model import event as ev
from comfy_test.model.signing import signed
from tests.unit.host.samples import run_started

EVENTS = [*(ev.Log(text=f"строка {n}\n🙂") for n in range(5)), ev.LevelsEnded()]
KILLED = State(running=False, exit_code=137)


def lines(events, first=0, key="key"):
    entries = (ev.Entry(n=n, t=n, event=e).model_dump_json().encode() for n, e in enumerate(events, first))
    return b"".join(signed(key, entry) + b"\n" for entry in entries)


class FlakyLane:
    """Each connection gives as many bytes as the next of `cuts` says, and drops. After the last, the lane is over."""

    def __init__(self, content, cuts, end=KILLED, removed=False):
        self.content, self.cuts, self.end, self.removed = content, list(cuts), end, removed

    def state(self, role):
        return State(running=True) if self.cuts else self.end

    def exec(self, role, command):
        part = self.content[int(command[-1]) :][: self.cuts.pop(0)]
        yield from (part[start : start + 7] for start in range(0, len(part), 7))
        if len(self.cuts) % 2:
            raise ConnectionResetError

    def get(self, role, path):
        if self.removed:
            raise FileNotFoundError(path)
        with archive_of([Member("events.jsonl", self.content)]) as archive:
            return [archive.read()]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(following, "_POLL_SECONDS", 0.001)


def until_broken(lane, silence=60):
    seen = []
    with pytest.raises(BrokenError) as caught:
        for entry in following.follow(lane, "events.jsonl", "key", silence):
            seen.append(entry.event)
    return seen, str(caught.value)


@settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 200)), max_size=8))
def test_dropped_connections_lose_and_double_nothing(drops):
    cuts = [cut for fruitless, size in drops for cut in [0] * fruitless + [size]]
    assert [
        entry.event for entry in following.follow(FlakyLane(lines(EVENTS), cuts), "events.jsonl", "key", 60)
    ] == EVENTS


def test_the_engines_refusal_to_exec_in_a_lane_that_is_ending_is_no_event():
    lane = FlakyLane(lines(EVENTS), [0])
    lane.exec = lambda *_: iter([b"cannot exec in a stopped state: unknown\r\n" + bytes(lane.cuts.pop())])

    assert [entry.event for entry in following.follow(lane, "events.jsonl", "key", 60)] == EVENTS


@pytest.mark.parametrize(
    ("end", "says"),
    [
        (KILLED, "was stopped before the run was over (exit code 137)."),
        (State(False, 137, out_of_memory=True), "ran out of memory before the run was over (exit code 137)."),
        (State(False, 1, last_output="Trace\nOSError: full\n"), "(exit code 1). OSError: full"),
    ],
)
def test_a_dead_lane_still_gives_its_whole_events(end, says):
    seen, reason = until_broken(FlakyLane(lines(EVENTS[:4])[:-9], [30], end))
    assert seen == EVENTS[:3]
    assert reason.endswith(says)


def test_a_removed_lane():
    seen, reason = until_broken(FlakyLane(lines(EVENTS), [len(lines(EVENTS[:2]))], removed=True))
    assert (seen, "was stopped" in reason) == (EVENTS[:2], True)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        (lines([ev.LevelsEnded()], 1, key="guessed"), "event 1 was not written by the runner"),
        (signed("key", b"\xff\xfe") + b"\n", "event 1 is malformed"),
        (signed("key", b'{"n": 1, "t": NaN, "event": {"type": "log", "text": ""}}') + b"\n", "event 1 is malformed"),
        (
            signed("key", b'{"n": 1, "t": 1, "event": {"type": "document", "name": "../a", "text": ""}}') + b"\n",
            "event 1 is malformed",
        ),
        (lines([ev.RunEnded(outcome="complete")], 1), "event 1 is malformed"),
        (lines([run_started()], 1), "event 1 is malformed"),
        (lines(EVENTS[:1], 0), "event 0 came where 1 was due"),
        (lines(EVENTS[:1], 2), "event 2 came where 1 was due"),
        (b"x" * 2000, "far too long"),
    ],
    ids=["forged", "bytes", "nan", "path", "hosts-end", "hosts-start", "twice", "gap", "long"],
)
def test_a_wrong_event_breaks_the_run_and_keeps_those_before_it(monkeypatch, line, says):
    monkeypatch.setattr(following, "MAX_LINE_BYTES", 1000)
    seen, reason = until_broken(FlakyLane(lines(EVENTS[:1]) + line, [9999]))
    assert seen == EVENTS[:1]
    assert says in reason


def test_endless_events_are_given_up():
    with pytest.raises(BrokenError, match="--limit log-size"):
        list(following.follow(FlakyLane(lines(EVENTS), [9999]), "events.jsonl", "key", 60, most_bytes=300))


def test_reconnecting_does_not_go_on_for_ever():
    assert until_broken(FlakyLane(b"", [0] * 99)) == ([], "The lane is running, but its events can't be read.")


def test_a_silent_lane_is_given_up():
    released = threading.Event()
    lane = FlakyLane(b"", [1])
    lane.exec = lambda role, command: iter(released.wait, True)
    try:
        assert "has sent no event" in until_broken(lane, silence=0.01)[1]
    finally:
        released.set()
