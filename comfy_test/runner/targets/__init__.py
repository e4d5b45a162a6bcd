"""The kinds of Python that a pack is installed into. runner/targets/base.py is what they all do."""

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
    return _TARGETS[job.target](job, events)
