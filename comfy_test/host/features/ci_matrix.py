"""The CI matrix of a pack: the lanes that its config lists, except those that have no runner."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from comfy_test.errors import ConfigError
from comfy_test.host.pack.config import PackConfig, read_config
from comfy_test.host.plan.native import SYSTEM_OF, is_desktop
from comfy_test.host.settings.lanes import lanes
from comfy_test.model.config import plain_key
from comfy_test.model.lane import Lane, lane_named
from comfy_test.model.levels import with_needs

NO_IMAGE = "This version of comfy-test has no image for it."
NO_RUNNER = "The lane needs a runner with a GPU: name its labels in the workflow's `cuda-runner`."
OWN_RUNNER = "GitHub's runners lack a GPU and Comfy Desktop. Run it on your own, with dispatch-test.yml or the action."
_HOSTED = {"linux": "ubuntu-latest", "windows": "windows-latest", "macos": "macos-latest"}


def runner_for(lane: Lane) -> list[str]:
    """Return the labels of a lane's CI runner.

    A Windows or macOS lane runs on the runner itself. Any other lane runs in a container.
    """
    system = SYSTEM_OF.get(lane.id, "linux")
    if lane.backend == "cuda" or is_desktop(lane):
        return ["self-hosted", system, "cuda" if lane.backend == "cuda" else "desktop"]
    return [_HOSTED[system]]


def why_not_in_matrix(lane: Lane) -> str | None:
    """Return why a lane can't be in the matrix whatever the workflow's inputs are, or None if it can."""
    if SYSTEM_OF.get(lane.id, "linux") == "linux":
        return None if lane.runs_on_linux else NO_IMAGE
    return OWN_RUNNER if "self-hosted" in runner_for(lane) else None


@dataclass(frozen=True)
class Matrix:
    """The lanes and levels that CI runs for a pack."""

    listed: tuple[Lane, ...]
    levels: tuple[str, ...]
    publish: bool
    with_cuda: bool = False

    @property
    def runs(self) -> list[str]:
        """The ids of the listed lanes that CI can run."""
        return [lane.id for lane in self.listed if lane.id not in self.not_run]

    @property
    def not_run(self) -> dict[str, str]:
        """The listed lanes that CI can't run, each with the reason.

        On a runner with no GPU, a CUDA lane would fail although the pack is not at fault.
        """
        no_gpu = {lane.id: NO_RUNNER for lane in self.listed if lane.backend == "cuda" and not self.with_cuda}
        return {lane.id: why for lane in self.listed if (why := why_not_in_matrix(lane) or no_gpu.get(lane.id))}

    def require_a_lane(self) -> None:
        """Raise ConfigError if no lane can run, because the job would pass without testing anything."""
        if not self.runs:
            usable = ", ".join(lane.id for lane in lanes() if not why_not_in_matrix(lane))
            cause = f"No listed lane can run ({', '.join(self.not_run)})" if self.listed else "No lane is listed"
            advice = NO_RUNNER if NO_RUNNER in self.not_run.values() else f"The matrix can run: {usable}."
            raise ConfigError(f"{cause}, so nothing would be tested. {advice}")

    def document(self) -> dict[str, Any]:
        """Return the document that `lanes --json` prints."""
        return {
            "schema": 1,
            "matrix": {"lane": self.runs},
            "cuda": [lane.id for lane in self.listed if lane.id in self.runs and lane.backend == "cuda"],
            "runners": {lane.id: runner_for(lane) for lane in self.listed},
            "not_run": self.not_run,
            "levels": list(self.levels),
            "publish": self.publish,
            "lanes": [
                {
                    **lane.model_dump(include={"id", "key", "label", "platform", "backend"}),
                    "listed": lane in self.listed,
                    "runnable": lane.runs_on_linux,
                }
                for lane in lanes()
            ],
        }


def matrix_for(
    pack: Path, config_file: Path | None = None, only: Sequence[str] = (), with_cuda: bool = False
) -> Matrix:
    """Return the CI matrix from a pack's config. `only` replaces the config's list of lanes."""
    if not pack.is_dir():
        raise ConfigError(f"{pack} is not a folder.")
    own = read_config(pack)
    config = read_config(pack, file=config_file) if config_file else own
    ids = {lane_named(name, lanes()).id for name in only or config.lanes}
    return Matrix(tuple(lane for lane in lanes() if lane.id in ids), _levels(own), config.test.publish, with_cuda)


def _levels(config: PackConfig) -> tuple[str, ...]:
    """Return the levels that CI passes to --levels, or none if it leaves the choice to the run.

    A level in that flag counts as named, and `exercise` would then run on a runner whose network can't be cut.
    Configs written for 0.4 count on CI to execute their `cpu` workflows, whatever their levels.
    """
    if config.test.levels is None or {"all", "default"} & set(map(plain_key, config.test.levels)):
        return ()
    if config.test.workflow_table.cpu is None or "execution" in config.levels:
        return config.levels
    return with_needs([*(name for name in config.levels if name != "execution_light"), "execution"])
