"""The targets, which are the kinds of Python that a pack is installed into. base.py has what they all share."""

from __future__ import annotations

from comfy_test.model.job import Job
from comfy_test.runner.process.events import Events
from comfy_test.runner.targets.attached import AttachedTarget
from comfy_test.runner.targets.base import Target
from comfy_test.runner.targets.portable import PortableTarget
from comfy_test.runner.targets.wine import WinePortableTarget, WineTarget

_TARGETS: dict[str, type[Target]] = {
    "venv": Target,
    "portable": PortableTarget,
    "wine": WineTarget,
    "wine-portable": WinePortableTarget,
    "attached": AttachedTarget,
}


def target_for(job: Job, events: Events) -> Target:
    """Create the target of the kind that the job names."""
    return _TARGETS[job.target](job, events)
