"""Finds a node that waits for a lock which it holds itself. The run can then fail before its time limit."""

from __future__ import annotations

import ast
import time
from collections.abc import Callable, Iterable, Sequence

from comfy_test.runner.diagnosis.failures import syntax_at
from comfy_test.runner.observations import Frame, WorkerFrame
from comfy_test.runner.server.crashes import stack_text
from comfy_test.runner.server.process import Server
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence

_FIRST_LOOK_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 30
_HINT = "Release the lock before that call, or use `threading.RLock`, which a thread may take again."


class DeadlockWatch:
    """Checks one running prompt for a deadlock: first after a second, and then at growing intervals."""

    def __init__(self, session: Session, server: Server) -> None:
        self._session, self._server = session, server
        self._began = time.monotonic()
        self._next_look = self._began + _FIRST_LOOK_SECONDS

    def check(self, node: str | None) -> Evidence | None:
        """Return the evidence that the running node is deadlocked, if it is time to look and its stack proves it."""
        session, now = self._session, time.monotonic()
        if now < self._next_look or session.job.attached:
            return None
        self._next_look = now + min(now - self._began, _LONGEST_PAUSE_SECONDS)
        if not ((found := own_lock_awaited(session, self._server.worker_stack)) and self._server.is_idle()):
            return None
        lock, frames = found
        message = f"{node or 'A node'} waits for ever for `{lock}`, which it already holds."
        detail, where = stack_text(session, frames), session.location(frames[-1])
        return Evidence(
            "node-deadlocks", message, _HINT, node=node, detail=detail, effect="stopped", certain=True, **where
        )


def own_lock_awaited(
    session: Session, look: Callable[[Iterable[str]], Sequence[WorkerFrame]]
) -> tuple[str, Sequence[WorkerFrame]] | None:
    """Return the name of the lock that a thread both holds and waits for, and that thread's stack.

    `look` returns the stack as it is now, with the locks that some names stand for. The source gives those names.
    """
    first = look(())
    if not (first and (awaited := _awaited_at(session, first[-1]))):
        return None
    held = [_held_at(session, frame) for frame in first]
    released = [_released_before(session, frame) for frame in first]
    frames = look(awaited.union(*held, *released))
    if [*map(str, frames)] != [*map(str, first)]:
        return None

    def ids_of(names_by_frame: Sequence[set[str]]) -> set[int]:
        pairs = zip(frames, names_by_frame, strict=True)
        return {lock for frame, names in pairs for name, lock in frame.locks.items() if name in names}

    own = ids_of(held) - ids_of(released)
    return next(((name, frames) for name in sorted(awaited) if frames[-1].locks.get(name) in own), None)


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


def _released_before(session: Session, frame: Frame) -> set[str]:
    """Return the locks that a frame's function releases above its line, as code does that gives one up for a while."""
    functions = (each for each in syntax_at(session, frame) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef))
    statements = (each for function in functions for each in ast.walk(function) if isinstance(each, ast.stmt))
    return {lock for each in statements if each.lineno < frame.line for lock in _receivers_of("release", each)}


def _entered_by(block: ast.With) -> set[str]:
    values = (item.context_expr for item in block.items)
    return {ast.unparse(value) for value in values if isinstance(value, ast.Name | ast.Attribute)}


def _receivers_of(method: str, statement: ast.AST) -> set[str]:
    """Return the source text of the object on which a statement calls `method` with no arguments, as a set of one."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(receiver, name), [], [])) if name == method:
            return {ast.unparse(receiver)}
    return set()
