"""Asks the host to cut the lane's network, and later to restore it. The host answers with a signed file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from comfy_test.errors import BrokenError
from comfy_test.model.event import NetworkAsked
from comfy_test.model.signing import verified
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.session import Session


@contextmanager
def cut(session: Session) -> Iterator[str | None]:
    """Cut the network for the duration of the block. Yield None, or the reason why it could not be cut."""
    if session.job.offline:
        yield None
        return
    session.events.step("Cutting the network")
    still_open = _ask(session, True)
    try:
        yield still_open
    finally:
        if (why := _ask(session, False)) and not still_open:
            raise BrokenError(f"The lane's network did not come back: {why}")


def cut_permanently(session: Session) -> None:
    """Cut the network for the rest of the run, or raise BrokenError if that is not possible."""
    session.events.step("Cutting the network")
    if still_open := _ask(session, True):
        session.provided.clear()  # No more of the pack's code may run.
        raise BrokenError(f"--network none was asked for, but {still_open}.")


def _ask(session: Session, to_cut: bool) -> str | None:
    number = next(session.questions)
    answer = Path(session.job.places.answers, str(number))
    session.events.emit(NetworkAsked(number=number, cut=to_cut))
    said: bytes | None = None

    def has_come() -> bool:
        nonlocal said
        said = verified(f"{session.job.signing_key}/{number}", answer.read_bytes()) if answer.is_file() else None
        return said is not None

    if not wait_until(has_come, session.job.limits.hold_seconds):
        raise BrokenError(f"The host has not answered in {session.job.limits.hold_seconds} s.")
    session.is_network_cut = to_cut and not said
    return said.decode() if said else None
