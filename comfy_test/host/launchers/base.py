"""Where lanes run: an engine or a cluster. A site finds a lane its images and a place, and runs its job there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.model.event import RunStarted


@dataclass(frozen=True)
class RunningLane:
    """A lane that outlived the process that started it."""

    start: RunStarted
    finish: Callable[[LaneAttempt], None]


class Launcher(Protocol):
    def check(self) -> None:
        """Raises BrokenError if no lane could run here now."""

    def run(self, attempt: LaneAttempt) -> None: ...

    def resume(self, folder: Path) -> RunningLane | None:
        """For an unfinished lane's folder. If the lane can't be taken up, what is left of it is removed."""

    def clear(self, folder: Path) -> None:
        """Removes what is left of that lane."""

    def close(self) -> None: ...
