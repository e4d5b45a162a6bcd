"""The two ways that a site changes, as named steps."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.git import Git
from comfy_test.host.publish.gh_pages import pages_of
from comfy_test.host.publish.incoming import MAX_FILE_BYTES, Incoming, check_name, find_lanes, place
from comfy_test.host.publish.indexes import write_indexes
from comfy_test.host.publish.preview import write_preview
from comfy_test.host.publish.prune import prune
from comfy_test.host.publish.remote import Remote, remote_named
from comfy_test.host.publish.stored import check_site_format
from comfy_test.host.publish.survey import branch_folder_name, branch_folders, lane_folders
from comfy_test.host.sources import Sources
from comfy_test.model.finding import listed


@dataclass(frozen=True)
class Published:
    remote: Remote
    places: Sequence[str]
    """Each as <branch>/<lane>."""
    notes: Sequence[str]
    pushed: bool


def publish(folder: Path, repo: str | None, max_bytes: float) -> Published:
    lanes = find_lanes(folder)
    git = Git(Sources())
    remote = remote_named(repo, git)
    places = [lane.place for lane in lanes]
    with pages_of(remote, git) as pages:
        notes, pushed = pages.change(lambda site: _put(lanes, site, remote, max_bytes), f"Publish {listed(places)}")
    return Published(remote, places, notes, pushed)


def promote(source: str, target: str, repo: str | None, max_bytes: float, browser: str | None) -> Published:
    """Makes the results of `source` those of `target` too, as after a merge."""
    source, target = branch_folder_name(source), branch_folder_name(target)
    check_name(target)
    if source == target:
        raise ConfigError(f"The results of {source} can't be copied onto themselves. Name another branch.")
    git = Git(Sources())
    remote = remote_named(repo, git)

    def edit(site: Path) -> tuple[list[str], list[str]]:
        lanes = _lanes_of(site, source, target)
        for lane in lane_folders(site / target):
            if not (site / source / lane.name).exists():
                shutil.rmtree(lane)
        notes = _put(lanes, site, remote, max_bytes)
        if browser and (trouble := write_preview(site / target, browser)):
            notes.append(trouble)
        return [lane.place for lane in lanes], notes

    with pages_of(remote, git) as pages:
        (places, notes), pushed = pages.change(edit, f"Copy the results of {source} to {target}")
    return Published(remote, places, notes, pushed)


def _put(lanes: Sequence[Incoming], site: Path, remote: Remote, max_bytes: float) -> list[str]:
    """Returns what the user should hear of."""
    check_site_format(site)
    too_large = [file for lane in lanes for file in place(lane, site)]
    pruned = prune(site, max_bytes, [lane.place for lane in lanes])
    write_indexes(site, remote.name)
    notes = [f"Left out {file}: GitHub takes no file over {MAX_FILE_BYTES // 10**6} MB." for file in too_large]
    return notes + [f"Removed the media of {lane}, to keep the site under {max_bytes / 1e6:g} MB." for lane in pruned]


def _lanes_of(site: Path, source: str, target: str) -> list[Incoming]:
    if not lane_folders(site / source):
        raise unknown_name("published branch", source, [folder.name for folder in branch_folders(site)])
    return [replace(lane, branch=target) for lane in find_lanes(site / source)]
