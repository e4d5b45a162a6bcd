"""Finds a node that waits for a lock which it holds itself. Such a run never ends, so nobody has to wait for it."""

from __future__ import annotations

import ast
import time
from collections.abc import Sequence

from comfy_test.runner.diagnosis.failures import syntax_at
from comfy_test.runner.observations import Frame
from comfy_test.runner.server.process import Server
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence

_FIRST_LOOK_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 30
_HINT = "Release the lock before that call, or use `threading.RLock`, which a thread may take again."


class DeadlockWatch:
    """Looks at the server's stacks while one prompt runs: after a second, and then ever less often."""

    def __init__(self, session: Session, server: Server) -> None:
        self._session, self._server = session, server
        self._began = time.monotonic()
        self._next_look = self._began + _FIRST_LOOK_SECONDS

    def check(self, node: str | None) -> Evidence | None:
        """Return the evidence that the running node is deadlocked, if it is time to look and the stacks prove it."""
        session, now = self._session, time.monotonic()
        if now < self._next_look or session.job.attached:
            return None
        self._next_look = now + min(now - self._began, _LONGEST_PAUSE_SECONDS)
        # A thread passes the same line in an instant if its lock is reentrant.
        if not ((found := self._look()) and self._server.is_idle() and self._look() == found):
            return None
        lock, frames = found
        message = f"{node or 'A node'} waits for ever for `{lock}`, which it already holds."
        detail, where = session.shorten_paths("\n".join(map(str, frames[-15:]))), session.location(frames[-1])
        return Evidence(
            "node-deadlocks", message, _HINT, node=node, detail=detail, effect="stopped", certain=True, **where
        )

    def _look(self) -> tuple[str, Sequence[Frame]] | None:
        """Return the lock that the thread which runs nodes is deadlocked on, and that thread's stack."""
        threads = self._server.threads()
        for frames in (frames for frames in threads if any(frame.name == "prompt_worker" for frame in frames)):
            if lock := own_lock_awaited(self._session, frames, [each for each in threads if each is not frames]):
                return lock, frames
        return None


def own_lock_awaited(session: Session, frames: Sequence[Frame], others: Sequence[Sequence[Frame]]) -> str | None:
    """Return the name of the lock that a stack, outermost frame first, both holds and waits for.

    One name may stand for several locks, so the result is None if the stack of another thread holds such a lock too.
    """
    held_by_others = {lock for stack in others for frame in stack for lock in _held_at(session, frame)}
    held = {lock for frame in frames for lock in _held_at(session, frame)}
    return min((_awaited_at(session, frames[-1]) & held) - held_by_others, default=None)


def _awaited_at(session: Session, frame: Frame) -> set[str]:
    """Return the locks that a frame's line takes with no time limit: by `with lock:` or by `lock.acquire()`."""
    locks: set[str] = set()
    for each in syntax_at(session, frame):
        if isinstance(each, ast.With) and frame.line < each.body[0].lineno:
            locks |= _entered_by(each)
        locks |= _receivers_of("acquire", each)
    return locks


def _held_at(session: Session, frame: Frame) -> set[str]:
    """Return the locks of the `with` blocks around a frame's line, and those that a `finally` there will release."""
    locks: set[str] = set()
    for each in syntax_at(session, frame):
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef):  # It may be called after the blocks around it.
            locks = set()
        elif isinstance(each, ast.With) and frame.line >= each.body[0].lineno:
            locks |= _entered_by(each)
        elif isinstance(each, ast.Try):
            acquired = {lock for part in each.body for lock in _receivers_of("acquire", part)}
            locks |= {lock for part in each.finalbody for lock in _receivers_of("release", part)} - acquired
    return locks


def _entered_by(block: ast.With) -> set[str]:
    values = (item.context_expr for item in block.items)
    return {ast.unparse(value) for value in values if isinstance(value, ast.Name | ast.Attribute)}


def _receivers_of(method: str, statement: ast.AST) -> set[str]:
    """Return a set with `lock` if the statement is `lock.method()`, and an empty set otherwise."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(receiver, name), [], [])) if name == method:
            return {ast.unparse(receiver)}
    return set()
