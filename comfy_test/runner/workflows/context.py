"""The context that each level's `run` function gets."""

from __future__ import annotations

from dataclasses import dataclass

from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.session import Session
from comfy_test.runner.workflows.prepare import Preparer


@dataclass(frozen=True)
class LevelContext:
    """The session, the running ComfyUI with its page, and the preparer of workflows."""

    session: Session
    runtime: Runtime
    preparer: Preparer
