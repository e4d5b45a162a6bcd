"""The code that writes a site's index pages and badges."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.features.publish.stored import BADGE, HISTORY, INDEX, RESULTS, check_site_format, is_our_index
from comfy_test.host.features.publish.survey import branch_folder_name, branch_folders, lane_folders, read_branch
from comfy_test.host.output.derived import EVENTS
from comfy_test.host.output.reports import write_lane_report
from comfy_test.model.finding import listed
from comfy_test.report.dashboard import badge_svg, branch_page, root_page
from comfy_test.report.pages import GENERATOR

_ELSEWHERE = "Publish to another repository with --repo, or remove those files first."


def generate_index(site: Path, branch: str | None, title: str | None) -> Path:
    """Write the site's root page, and return its path. With `branch`, also write its page and its lanes' reports."""
    if not site.is_dir():
        raise ConfigError(f"{site} is not a folder. Name the one that holds <branch>/<lane>/{RESULTS}.")
    check_site_format(site)
    require_own_site(site)
    names = [branch_folder_name(branch)] if branch else []
    # Reading a branch refuses a newer format, before anything is written.
    known = [read_branch(folder).name for folder in branch_folders(site)]
    for name in names:
        if name not in known:
            raise unknown_name("branch", name, known)
        for lane in lane_folders(site / name):
            render_again(lane)
    write_indexes(site, title, names)
    return site / INDEX


def require_own_site(site: Path, branches: Collection[str] = ()) -> None:
    """Raise ConfigError if the site has other pages, which an index page or .nojekyll would replace or disable."""
    for folder in (site, *(site / name for name in branches), *branch_folders(site)):
        # The index pages of comfy-test 0.4 have no mark, and its branches have no history.
        published = branch_folders(site) if folder == site else [folder] if lane_folders(folder) else []
        of_version_0_4 = published and not any((branch / HISTORY).exists() for branch in published)
        if (
            (index := folder / INDEX).is_file()
            and not is_our_index(index)
            and not (of_version_0_4 or _is_run_page(index))
        ):
            raise ConfigError(
                f"The site has a page {index.relative_to(site).as_posix()} that comfy-test did not write. {_ELSEWHERE}"
            )
    pages = sorted(file.name for pattern in ("*.md", "*.markdown", "_config.*") for file in site.glob(pattern))
    if pages and not (site / ".nojekyll").exists() and not branch_folders(site):
        raise ConfigError(
            f"The site is built by Jekyll, with {listed(pages)}, and would stop being rendered. {_ELSEWHERE}"
        )


def _is_run_page(index: Path) -> bool:
    return GENERATOR.encode() in index.read_bytes()


def write_indexes(site: Path, title: str | None, of_branches: Collection[str] | None = None) -> None:
    """Write the index page and badge of the site's root, and of the named branches or else of all branches."""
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
    """Render a lane's report again from its events.

    A lane of comfy-test 0.4 has no events, and keeps the report that it came with.
    """
    if (lane_folder / EVENTS).is_file():
        write_lane_report(lane_folder)


def _write(file: Path, text: str) -> None:
    try:
        file.write_bytes(text.encode())
    except OSError as error:
        raise ConfigError(f"{file} can't be written: {error.strerror}.") from None
