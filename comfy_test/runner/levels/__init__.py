"""One module for each level of model/levels.py, named as the level is, with a `run(bench)`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from comfy_test.runner.live import Live
from comfy_test.runner.preparation import Preparer
from comfy_test.runner.session import Session


@dataclass(frozen=True)
class Bench:
    """All that a level works with."""

    session: Session
    live: Live
    preparer: Preparer


def runner_of(level: str) -> Callable[[Bench], None]:
    run: Callable[[Bench], None] = import_module(f"{__name__}.{level}").run
    return run
