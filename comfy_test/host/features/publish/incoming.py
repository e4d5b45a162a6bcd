"""The lanes that are found in a folder to publish, and the code that copies one onto a site."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.features.publish.indexes import render_again
from comfy_test.host.features.publish.public import make_public, public_files
from comfy_test.host.features.publish.stored import (
    BADGE,
    HISTORY,
    INDEX,
    RESULTS,
    lane_history,
    read_outcome,
    write_lane_history,
)
from comfy_test.host.output.recording import conclude_killed_runs
from comfy_test.model.finding import listed
from comfy_test.report.dashboard_data import LaneStatus, PublishedRun

MAX_FILE_BYTES = 100 * 10**6
"""The largest file that is published. GitHub refuses a whole push that has a file of 100 MiB."""


@dataclass(frozen=True)
class Incoming:
    """A lane's folder that is about to be published."""

    folder: Path
    branch: str
    runs: tuple[PublishedRun, ...]
    """The runs for the lane's history. The folder's own run is the last."""

    @property
    def place(self) -> str:
        """The lane's path on the site, as <branch>/<lane>."""
        return f"{self.branch}/{self.folder.name}"


def conclude_runs(top: Path) -> list[Path]:
    """Write the results of the killed runs under `top`, so that an older pass can't stand in for one.

    Return the lanes that still have no results.
    """
    try:
        return conclude_killed_runs(top)
    except OSError as error:
        raise ConfigError(f"A run under {top} was cut short, and its results can't be written: {error}.") from None


def find_lanes(top: Path) -> list[Incoming]:
    """Return the lanes to publish from the folders under `top`.

    If a branch and lane have several runs, the newest is published and the others go into its history.
    """
    found = sorted(((folder, _outcome_in(folder)) for folder in _lanes_under(top.resolve())), key=_age)
    if not found:
        raise ConfigError(f"There is no {RESULTS} under {top}. Name the folder that a run printed after 'Output:'.")
    if len(packs := sorted({outcome.pack for _, outcome in found if outcome.pack})) > 1:
        raise ConfigError(f"{top} holds runs of several packs ({listed(packs)}). Name one run's folder.")
    lanes: dict[tuple[str, ...], Incoming] = {}
    for folder, outcome in found:
        earlier = lanes[folder.parts[-2:]].runs if folder.parts[-2:] in lanes else ()
        lanes[folder.parts[-2:]] = Incoming(folder, folder.parent.name, (*earlier, outcome.run))
    for lane in lanes.values():
        check_name(lane.branch)
        check_name(lane.folder.name)
    return sorted(lanes.values(), key=lambda lane: lane.place)


def check_name(name: str) -> None:
    """Raise ConfigError if a branch or a lane with this name can't be a folder of a site."""
    if not name or name.startswith(".") or name.lower() in (INDEX, BADGE, HISTORY):
        raise ConfigError(f"A site can't have a branch or a lane named '{name}'. Rename that folder.")


def why_kept(lane: Incoming, site: Path, tip: str | None) -> str | None:
    """Return why the site keeps its own newer or more complete result for a lane, or None to replace it.

    `tip` is the branch's newest commit.
    """
    outcome = read_outcome(site / lane.place)
    old, new = outcome.run if outcome else None, lane.runs[-1]
    if old is None or (old.run_id, old.timestamp) == (new.run_id, new.timestamp):
        return None
    if new.commit_hash == tip != old.commit_hash and tip:
        return None
    if old.commit_time and new.commit_time and new.commit_time < old.commit_time:
        return "is of a newer commit"
    is_newer_commit = old.commit_time and new.commit_time and new.commit_time > old.commit_time
    if bool(old.shortfall) != bool(new.shortfall) and not is_newer_commit:
        return f"fully tested its commit, and this run did not. {new.shortfall}".rstrip(".") if new.shortfall else None
    return "is of a later run" if new.moment < old.moment and not is_newer_commit else None


def add_to_history(lane: Incoming, site: Path) -> None:
    """Add a lane's runs to its history on the site, without replacing its published result."""
    write_lane_history(site / lane.place, lane_history(site / lane.place).with_runs(lane.runs))


def place(lane: Incoming, site: Path) -> list[str]:
    """Replace a lane's folder on the site. Return the files that were too large to publish."""
    target = site / lane.branch / lane.folder.name
    for path in (target.parent, target):
        if path.is_file():
            raise ConfigError(f"The site has a file where the folder {lane.place} would go. Remove it, or rename.")
    history = lane_history(target).with_runs(lane.runs)
    if target.exists():
        shutil.rmtree(target)
    too_large = []
    # A promoted lane is public already, and a lane from comfy-test 0.4 may have files with other names.
    promoted = lane.folder.is_relative_to(site.resolve())
    for file in sorted(filter(Path.is_file, lane.folder.rglob("*"))) if promoted else public_files(lane.folder):
        name = file.relative_to(lane.folder)
        if file.stat().st_size > MAX_FILE_BYTES:
            too_large.append(f"{lane.place}/{name.as_posix()}")
        else:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target / name)
    try:
        if not promoted:
            make_public(target)
            render_again(target)
    except ConfigError as error:
        raise ConfigError(str(error).replace(str(target), str(lane.folder))) from None
    write_lane_history(target, history.model_copy(update={"media_pruned": False}))
    return too_large


def _age(lane: tuple[Path, LaneStatus]) -> tuple[object, ...]:
    return lane[1].run.moment, lane[0]


def _outcome_in(folder: Path) -> LaneStatus:
    if (outcome := read_outcome(folder)) is None:
        raise ConfigError(f"{folder / RESULTS} is not a result of comfy-test. Remove it, or name another folder.")
    return outcome


def _lanes_under(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        folders[:] = [] if RESULTS in files else [name for name in folders if not name.startswith(".")]
        if RESULTS in files and not Path(folder, RESULTS).is_symlink():
            yield Path(folder)
