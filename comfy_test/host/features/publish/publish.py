"""The two commands that change a site: `publish` and `promote`.

Both keep the site within the size limit of GitHub Pages by removing old media; verdicts, findings and logs stay.
`promote` can also write gallery-preview.png, a picture of a branch's report for a README.
"""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.features.publish.gh_pages import Pages, Remote, pages_of, remote_named
from comfy_test.host.features.publish.incoming import (
    MAX_FILE_BYTES,
    Incoming,
    add_to_history,
    check_name,
    conclude_runs,
    find_lanes,
    place,
    why_kept,
)
from comfy_test.host.features.publish.indexes import render_again, require_own_site, write_indexes
from comfy_test.host.features.publish.public import require_no_secret
from comfy_test.host.features.publish.stored import (
    INDEX,
    check_site_format,
    lane_history,
    read_outcome,
    write_lane_history,
)
from comfy_test.host.features.publish.survey import FIRST_BRANCHES, branch_folder_name, branch_folders, lane_folders
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.git import Git, GitError
from comfy_test.host.settings.sources import Sources
from comfy_test.model.finding import listed
from comfy_test.report.dashboard_data import LONG_AGO

PREVIEW = "gallery-preview.png"
_SIZE = (1200, 700)
_SECONDS = 60
MEDIA = ("videos", "outputs", "screenshots")


@dataclass(frozen=True)
class Published:
    """The result of changing a site."""

    remote: Remote
    places: Sequence[str]
    """The published lanes, each as <branch>/<lane>."""
    notes: Sequence[str]
    pushed: bool


def publish(folder: Path, repo: str | None, max_bytes: float) -> Published:
    """Publish the lanes under `folder` to the repository's gh-pages branch."""
    unfinished = conclude_runs(folder)
    lanes = find_lanes(folder)
    git = Git(Sources())
    remote = remote_named(repo, git)
    places = [lane.place for lane in lanes]
    for lane in lanes if repo is None else ():
        _require_this_pack(lane, remote, git)
    with pages_of(remote, git) as pages:
        tips = {branch_folder_name(name): commit for name, commit in pages.tips().items()}

        def edit(site: Path) -> list[str]:
            _require_usable(site, lanes)
            kept = {lane: why for lane in lanes if (why := why_kept(lane, site, tips.get(lane.branch)))}
            for lane in kept:
                add_to_history(lane, site)
            notes = [
                f"Kept the result of {lane.place}, which {why}. This run is in its history."
                for lane, why in kept.items()
            ]
            return notes + _put([lane for lane in lanes if lane not in kept], site, remote, max_bytes)

        notes, pushed = pages.change(edit, f"Publish {listed(places)}")
    left_out = [f"Left out {lane}, which is still running or ended before its first event." for lane in unfinished]
    return Published(remote, places, [*notes, *left_out], pushed)


def promote(source: str, target: str, repo: str | None, max_bytes: float, browser: str | None) -> Published:
    """Copy the published results of `source` to `target`, if a merge has given `target` the tested files."""
    source, target = branch_folder_name(source), branch_folder_name(target)
    check_name(target)
    if source == target:
        raise ConfigError(f"The results of {source} can't be copied onto themselves. Name another branch.")
    git = Git(Sources())
    remote = remote_named(repo, git)

    def edit(site: Path) -> tuple[list[str], list[str]]:
        lanes = _lanes_of(site, source, target)
        _require_usable(site, lanes)
        _require_same_files(pages, lanes, source, target)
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
    """Copy the lanes onto the site, prune it, write its indexes, and return notes for the user."""
    too_large = [file for lane in lanes for file in place(lane, site)]
    pruned = prune(site, max_bytes, [lane.place for lane in lanes])
    write_indexes(site, remote.name)
    require_no_secret(site, [lane.place for lane in lanes])
    shortfalls = {lane.place: lane.runs[-1].shortfall for lane in lanes}
    notes = [
        f"{lane} does not count as a pass for the gate or the badge. {why}" for lane, why in shortfalls.items() if why
    ]
    notes += [f"Left out {file}: GitHub takes no file over {MAX_FILE_BYTES // 10**6} MB." for file in too_large]
    return notes + [f"Removed the media of {lane}, to keep the site under {max_bytes / 1e6:g} MB." for lane in pruned]


def _require_usable(site: Path, lanes: Sequence[Incoming]) -> None:
    check_site_format(site)
    require_own_site(site, {lane.branch for lane in lanes})


def _require_this_pack(lane: Incoming, remote: Remote, git: Git) -> None:
    """Raise ConfigError unless the lane is a run of the current folder's repository."""
    outcome, commit = read_outcome(lane.folder), lane.runs[-1].commit_hash
    assert outcome is not None
    if commit:
        with suppress(GitError):
            git.read("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}", cwd=Path.cwd())
            return
    elif outcome.pack in (None, remote.name, Path(git("rev-parse", "--show-toplevel")).name):
        return
    raise ConfigError(
        f"{lane.folder} is a run of {outcome.pack or 'a pack'} at {(commit or 'no commit')[:12]}, which is not of "
        "this folder's repository. To publish it anyway, name the site's repository with --repo."
    )


def _require_same_files(pages: Pages, lanes: Sequence[Incoming], source: str, target: str) -> None:
    tip = next((commit for name, commit in pages.tips().items() if branch_folder_name(name) == target), None)
    if tip is None:
        raise ConfigError(f"The repository has no branch {target}, so nothing shows that it has the tested files.")
    trees = cache(pages.files_of)
    for lane in lanes:
        run, start = lane.runs[-1], f"The results of {source} are not promoted"
        if run.shortfall:
            raise ConfigError(f"{start}: {lane.folder.name} did not fully test a commit. {run.shortfall}")
        if run.commit_hash != tip and trees(str(run.commit_hash)) != (trees(tip) or ""):
            raise ConfigError(
                f"{start}: {lane.folder.name} ran on {str(run.commit_hash)[:12]}, and {target} is at {tip[:12]}, "
                f"which has different files. Test {target} itself, and publish that run."
            )


def _lanes_of(site: Path, source: str, target: str) -> list[Incoming]:
    if not lane_folders(site / source):
        raise unknown_name("published branch", source, [folder.name for folder in branch_folders(site)])
    return [replace(lane, branch=target) for lane in find_lanes(site / source)]


def write_preview(branch_folder: Path, browser: str) -> str | None:
    """Write the preview picture with the Chrome or Chromium program `browser`. Return the reason if that fails."""
    with scratch_folder() as scratch:
        picture = scratch / PREVIEW
        command = [browser, "--headless", "--hide-scrollbars", f"--user-data-dir={scratch}", f"--screenshot={picture}"]
        command += [f"--window-size={_SIZE[0]},{_SIZE[1]}", "--virtual-time-budget=3000"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            command.append("--no-sandbox")  # Chrome refuses to start as root without this flag.
        try:
            subprocess.run(
                [*command, (branch_folder / INDEX).as_uri()], capture_output=True, timeout=_SECONDS, check=True
            )
            shutil.copyfile(picture, branch_folder.parent / PREVIEW)
        except OSError as error:
            return f"{PREVIEW} was not made by {browser}: {error.strerror}."
        except subprocess.SubprocessError:
            return f"{PREVIEW} was not made: {browser} failed, or took over {_SECONDS} s."
    return None


def prune(site: Path, max_bytes: float, fresh: Collection[str]) -> list[str]:
    """Remove media until the site fits `max_bytes`, and return the lanes that lost theirs.

    The oldest lanes come first, but `main` comes after other branches, and the `fresh` lanes come last.
    """

    def place(lane: Path) -> str:
        return lane.relative_to(site).as_posix()

    def worth(lane: Path) -> tuple[object, ...]:
        outcome = read_outcome(lane)
        return place(lane) in fresh, lane.parent.name in FIRST_BRANCHES, outcome.run.moment if outcome else LONG_AGO

    size, pruned = size_of(site), []
    for lane in sorted((lane for branch in branch_folders(site) for lane in lane_folders(branch)), key=worth):
        media = [lane / name for name in MEDIA if (lane / name).is_dir()]
        if size > max_bytes and media:
            size -= size_of(lane)
            for folder in media:
                shutil.rmtree(folder)
            with suppress(ConfigError):  # An old lane's unreadable events must not stop every later publish.
                render_again(lane)
            write_lane_history(lane, lane_history(lane).model_copy(update={"media_pruned": True}))
            size += size_of(lane)
            pruned.append(place(lane))
    if size > max_bytes:
        raise ConfigError(
            f"With no media at all the site takes {size / 1e6:.1f} MB, and its limit is {max_bytes / 1e6:g} MB. "
            "Delete the folders of old branches from gh-pages, or raise --max-site-mb."
        )
    return pruned


def size_of(folder: Path) -> int:
    """Return the number of bytes in the files under a folder."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
