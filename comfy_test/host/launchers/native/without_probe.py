"""The checks that a run must skip in a ComfyUI that it did not start."""

from __future__ import annotations

from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.settings.env import value_of
from comfy_test.model.finding import listed
from comfy_test.model.job import Attached, ExerciseJob, Job

_UNCHECKED = (
    "With no probe in this ComfyUI, these checks are skipped: nodes lost or clashing on import, side effects and "
    "patches on import, each node's outputs, and the stacks of a hang or a crash. Generators are not seeded."
)


def without_probe(attempt: LaneAttempt, job: Job, attached: Attached) -> Job:
    """Return the job for a ComfyUI that has no probe, and emit notes about what is skipped or has no effect."""
    if "registration" in job.levels:
        attempt.journal.note("checks-skipped", _UNCHECKED, "A lane in which comfy-test starts ComfyUI has them all.")
    request = attempt.resolver.request
    flags = {"--python": request.python, "--torch-version": request.torch, "--comfyui-version": request.comfyui_version}
    flags |= {
        "--novram": "on" if request.options.novram else None,
        "--vram-debug": "on" if request.options.vram_debug else None,
    }
    flags |= {"--frontend-version": job.config.frontend_version, "--comfyui-arg": " ".join(job.config.comfyui_args)}
    # The user has set these variables for other runs, so they get no note.
    standing = (value_of("PYTHON_VERSION"), value_of("TORCH_VERSION"))
    if given := [flag for flag, value in flags.items() if value and value not in standing]:
        message = f"This ComfyUI is used as it is, so these have no effect: {listed(given)}."
        attempt.journal.note("config-no-effect", message, "Remove these flags.")
    return job.model_copy(
        update={
            "attached": attached,
            "exercise": ExerciseJob(),
            "config": job.config.model_copy(update={"python_version": ()}),
        }
    )
