"""The code that reads a site's folder, which has the layout <branch>/<lane>/results.json."""

from __future__ import annotations

from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.features.ci_matrix import why_not_in_matrix
from comfy_test.host.features.publish.stored import INDEX, RESULTS, lane_history, read_outcome
from comfy_test.host.output.folders import branch_folder_name as branch_folder_name
from comfy_test.host.pack.config import CONFIG_NAME, read_config
from comfy_test.host.settings.lanes import lanes
from comfy_test.report.dashboard_data import Branch, LaneEntry, LaneStatus, newest_of, state_of

FIRST_BRANCHES = ("main", "master")


def branch_folders(site: Path) -> list[Path]:
    """Return the site's folders that have published lanes, with `main` first."""
    found = [folder for folder in _folders_in(site) if lane_folders(folder)]
    return sorted(found, key=lambda folder: folder.name not in FIRST_BRANCHES)


def lane_folders(branch_folder: Path) -> list[Path]:
    """Return a branch's folders that have a results.json."""
    return [folder for folder in _folders_in(branch_folder) if (folder / RESULTS).is_file()]


def read_branch(folder: Path) -> Branch:
    """Return a branch with its published lanes, and the lanes that its newest config lists but that have no result."""
    outcomes = {lane.name: read_outcome(lane) for lane in lane_folders(folder)}
    readable = {name: outcome for name, outcome in outcomes.items() if outcome}
    newest = newest_of(readable)
    latest = readable[newest] if newest else None
    entries = [_published(folder / name, outcome, latest) for name, outcome in outcomes.items()]
    order = {lane.id: number for number, lane in enumerate(lanes())}
    entries.sort(key=lambda entry: order.get(entry.name.partition("+")[0], len(order)))
    listed = set(_listed_in(folder / newest) if newest else ()) - {name.partition("+")[0] for name in outcomes}
    for lane in lanes():
        if lane.id in listed:
            note = why_not_in_matrix(lane) or "The config lists it, and no result was published."
            entries.append(LaneEntry(lane.id, lane.label, "not run", note))
    return Branch(folder.name, tuple(entries), latest)


def _published(folder: Path, outcome: LaneStatus | None, newest: LaneStatus | None) -> LaneEntry:
    lane, _, variant = folder.name.partition("+")
    label = next((known.label for known in lanes() if known.id == lane), lane) + (f" + {variant}" if variant else "")
    has_report = (folder / INDEX).is_file()
    if outcome is None or newest is None:
        return LaneEntry(
            folder.name, label, "unreadable", f"The lane's {RESULTS} can't be read.", has_report=has_report
        )
    state, note = state_of(outcome, newest), outcome.run.shortfall
    if state == "outdated":
        commit = f"commit {outcome.run.commit_hash[:7]}" if outcome.run.commit_hash else "an unknown commit"
        note = f"Not run on the newest commit. This result is for {commit}."
    return LaneEntry(folder.name, label, state, note, outcome, lane_history(folder), has_report)


def _listed_in(lane_folder: Path) -> tuple[str, ...]:
    if not (lane_folder / CONFIG_NAME).is_file():
        return ()
    try:
        return read_config(lane_folder, file=lane_folder / CONFIG_NAME).lanes
    except ConfigError:  # Another version's config must not keep its results off the site.
        return ()


def _folders_in(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in paths if path.is_dir() and not path.is_symlink() and not path.name.startswith(".")]
