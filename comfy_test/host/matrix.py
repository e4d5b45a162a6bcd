"""What CI runs for a pack: the lanes that its config lists, less those that this version can't run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from comfy_test.errors import ConfigError
from comfy_test.host.data import lanes
from comfy_test.host.pack.config import PackConfig, read_config
from comfy_test.model.lane import Lane, lane_named
from comfy_test.model.levels import with_needs

NO_IMAGE = "This version of comfy-test has no image for it."


@dataclass(frozen=True)
class Matrix:
    listed: tuple[Lane, ...]
    levels: tuple[str, ...]
    publish: bool

    @property
    def runs(self) -> list[str]:
        return [lane.id for lane in self.listed if lane.image]

    @property
    def not_run(self) -> dict[str, str]:
        return {lane.id: NO_IMAGE for lane in self.listed if not lane.image}

    def require_a_lane(self) -> None:
        """A job with no lane would be green, having tested nothing."""
        if not self.runs:
            usable = ", ".join(lane.id for lane in lanes() if lane.image)
            cause = f"No listed lane can run ({', '.join(self.not_run)})" if self.listed else "No lane is listed"
            raise ConfigError(f"{cause}, so nothing would be tested. This version of comfy-test runs: {usable}.")

    def document(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "matrix": {"lane": self.runs},
            "not_run": self.not_run,
            "levels": list(self.levels),
            "publish": self.publish,
            "lanes": [
                {
                    **lane.model_dump(include={"id", "key", "label", "platform", "backend"}),
                    "listed": lane in self.listed,
                    "runnable": lane.image is not None,
                }
                for lane in lanes()
            ],
        }


def matrix_for(pack: Path, config_file: Path | None = None, only: Sequence[str] = ()) -> Matrix:
    """`only` takes the place of the config's list."""
    if not pack.is_dir():
        raise ConfigError(f"{pack} is not a folder.")
    own = read_config(pack)
    config = read_config(pack, file=config_file) if config_file else own
    ids = {lane_named(name, lanes()).id for name in only or config.lanes}
    return Matrix(tuple(lane for lane in lanes() if lane.id in ids), _levels(own), config.test.publish)


def _levels(config: PackConfig) -> tuple[str, ...]:
    """Configs written for 0.4 count on CI to execute their `cpu` workflows, whatever their levels."""
    if config.test.workflow_table.cpu is None or "execution" in config.levels:
        return config.levels
    return with_needs([*(name for name in config.levels if name != "execution_light"), "execution"])
