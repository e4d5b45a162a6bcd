"""Keeps a site within GitHub Pages' limit by removing old media. Verdicts, findings and logs stay."""

from __future__ import annotations

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.publish.indexes import render_again
from comfy_test.host.publish.stored import lane_history, read_outcome, write_lane_history
from comfy_test.host.publish.survey import FIRST_BRANCHES, branch_folders, lane_folders
from comfy_test.report.dashboard_data import LONG_AGO

_MEDIA = ("videos", "outputs", "screenshots")


def prune(site: Path, max_bytes: float, fresh: Collection[str]) -> list[str]:
    """Oldest lanes first, but `main` after other branches and the `fresh` lanes last. Returns those pruned."""

    def place(lane: Path) -> str:
        return lane.relative_to(site).as_posix()

    def worth(lane: Path) -> tuple[object, ...]:
        outcome = read_outcome(lane)
        return place(lane) in fresh, lane.parent.name in FIRST_BRANCHES, outcome.run.moment if outcome else LONG_AGO

    size, pruned = _size(site), []
    for lane in sorted((lane for branch in branch_folders(site) for lane in lane_folders(branch)), key=worth):
        media = [lane / name for name in _MEDIA if (lane / name).is_dir()]
        if size > max_bytes and media:
            size -= _size(lane)
            for folder in media:
                shutil.rmtree(folder)
            with suppress(ConfigError):  # An old lane's unreadable events must not stop every later publish.
                render_again(lane)
            write_lane_history(lane, lane_history(lane).model_copy(update={"media_pruned": True}))
            size += _size(lane)
            pruned.append(place(lane))
    if size > max_bytes:
        raise ConfigError(
            f"With no media at all the site takes {size / 1e6:.1f} MB, and its limit is {max_bytes / 1e6:g} MB. "
            "Delete the folders of old branches from gh-pages, or raise --max-site-mb."
        )
    return pruned


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
