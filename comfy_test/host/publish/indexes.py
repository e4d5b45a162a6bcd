"""Writes a site's index pages and badges."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.output.derived import EVENTS
from comfy_test.host.output.reports import write_lane_report
from comfy_test.host.publish.stored import BADGE, INDEX, RESULTS, check_site_format
from comfy_test.host.publish.survey import branch_folder_name, branch_folders, lane_folders, read_branch
from comfy_test.report.badge import badge_svg
from comfy_test.report.dashboard import branch_page, root_page


def generate_index(site: Path, branch: str | None, title: str | None) -> Path:
    """The root's page; with `branch`, also that branch's page and its lanes' reports."""
    if not site.is_dir():
        raise ConfigError(f"{site} is not a folder. Name the one that holds <branch>/<lane>/{RESULTS}.")
    check_site_format(site)
    names = [branch_folder_name(branch)] if branch else []
    known = [read_branch(folder).name for folder in branch_folders(site)]  # Refuses a later format, before any write.
    for name in names:
        if name not in known:
            raise unknown_name("branch", name, known)
        for lane in lane_folders(site / name):
            render_again(lane)
    write_indexes(site, title, names)
    return site / INDEX


def write_indexes(site: Path, title: str | None, of_branches: Collection[str] | None = None) -> None:
    """The root's, and those of the branches named; by default of all."""
    branches = [read_branch(folder) for folder in branch_folders(site)]
    packs = [branch.newest.pack for branch in branches if branch.newest and branch.newest.pack]
    title = title or next(iter(packs), "Test results")
    _write(site / ".nojekyll", "")
    _write(site / INDEX, root_page(title, branches))
    if branches:
        _write(site / BADGE, badge_svg(branches[0]))
    for branch in branches:
        if of_branches is None or branch.name in of_branches:
            _write(site / branch.name / INDEX, branch_page(title, branch))
            _write(site / branch.name / BADGE, badge_svg(branch))


def render_again(lane_folder: Path) -> None:
    """A lane of comfy-test 0.4 has no events, and keeps the report that it came with."""
    if (lane_folder / EVENTS).is_file():
        write_lane_report(lane_folder)


def _write(file: Path, text: str) -> None:
    try:
        file.write_bytes(text.encode())
    except OSError as error:
        raise ConfigError(f"{file} can't be written: {error.strerror}.") from None
