"""The interface that every launcher implements."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from comfy_test.host.images.spec import KnownImages
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.model.event import RunStarted


@dataclass(frozen=True)
class RunningLane:
    """A lane that still runs after the process that started it has ended."""

    start: RunStarted
    finish: Callable[[LaneAttempt], None]


@dataclass(frozen=True)
class TrialResult:
    """What a launcher learned by preparing a lane with no pack."""

    known: KnownImages | None = None
    """The images that the sweep's other lanes should have, if the launcher can name them exactly."""
    notes: tuple[str, ...] = ()
    """Sentences about a limit that affects every lane."""


class Launcher(Protocol):
    """An object that gets a lane its images and an executor, and runs the lane's job there."""

    def check(self) -> None:
        """Raise BrokenError if no lane could run here now."""

    def try_out(self, attempt: LaneAttempt) -> TrialResult:
        """Get a lane's images and prove that it can start, without its pack. Raise BrokenError if it can't."""

    def run(self, attempt: LaneAttempt) -> None:
        """Run one attempt at a lane, from choosing its images to collecting its files."""

    def resume(self, folder: Path) -> RunningLane | None:
        """Return the running lane of an unfinished folder. If it can't be resumed, remove it and return None."""

    def clear(self, folder: Path) -> None:
        """Remove the containers or the Kubernetes Job of the unfinished lane whose output is in `folder`."""

    def close(self) -> None:
        """Release the launcher's connections."""
