"""The commands `comfy-test publish`, `promote`, `gate` and `generate-index`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from comfy_test.cli.display.streams import report_not_run_to_github
from comfy_test.errors import EXIT_FAILED, ConfigError

if TYPE_CHECKING:
    from comfy_test.host.features.publish.publish import Published


Repo = Annotated[
    str | None,
    typer.Option("--repo", "-r", metavar="REPO", help="owner/repo, a git URL or a folder. Default: the origin remote."),
]
SiteLimit = Annotated[float, typer.Option(min=0, metavar="MB", help="Remove old media to keep the site this small.")]
_SITE_MB = 900  # GitHub Pages allows a site of 1 GB.


def publish(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder, a lane's, or any above a lane.")],
    repo: Repo = None,
    to: Annotated[
        Path | None, typer.Option("--to", metavar="DIR", help="Write a sweep's public copy here, and push nothing.")
    ] = None,
    max_site_mb: SiteLimit = _SITE_MB,
) -> None:
    """Put results on the repository's gh-pages branch, with a dashboard and a badge."""
    from comfy_test.host.features.publish import publish as site
    from comfy_test.host.features.publish.sweep import export_sweep, publish_sweep
    from comfy_test.host.features.sweep.ledger import LEDGER
    from comfy_test.host.features.sweep.status import ledger_in

    if to:
        try:
            print(export_sweep(ledger_in(folder), to.expanduser()))
        except OSError as error:
            raise ConfigError(f"The copy can't be written to {to}: {error.strerror}. Name another folder.") from None
    elif (folder / LEDGER).is_file():
        _print_published(publish_sweep(ledger_in(folder), repo, max_site_mb * 1e6), on_the_dashboard=False)
    else:
        _print_published(site.publish(folder, repo, max_site_mb * 1e6))


def promote(
    source: Annotated[str, typer.Argument(help="The branch whose results are published, such as dev.")],
    target: Annotated[str, typer.Argument(help="The branch that it was merged into, such as main.")],
    repo: Repo = None,
    preview_with: Annotated[
        str | None, typer.Option(metavar="PROGRAM", help="Make gallery-preview.png with this Chrome or Chromium.")
    ] = None,
    max_site_mb: SiteLimit = _SITE_MB,
) -> None:
    """Copy one branch's published results to another."""
    from comfy_test.host.features.publish import publish as site

    _print_published(site.promote(source, target, repo, max_site_mb * 1e6, preview_with))


def _print_published(published: "Published", on_the_dashboard: bool = True) -> None:
    from comfy_test.cli.display.text import console_on, escaped_text

    console = console_on(sys.stdout)
    for note in published.notes:
        console.print(escaped_text(note, "yellow"))
    heading = "Published to" if published.pushed else "Nothing changed on"
    console.print(escaped_text(f"{heading} gh-pages of {published.remote}:"), soft_wrap=True)
    for place in published.places:
        site = published.remote.site_url
        address = f"#{quote(place, safe='/+')}" if on_the_dashboard else f"{quote(place)}/"
        console.print(escaped_text(f"  {site}{address}" if site else f"  {place}"), soft_wrap=True)


def gate(
    branch: Annotated[str, typer.Argument(help="The branch whose results are published, such as dev.")],
    commit: Annotated[str, typer.Argument(help="The full SHA of the commit that must have passed.")],
    repo: Repo = None,
) -> None:
    """Fail unless every published lane of a branch passed on a commit."""
    from comfy_test.cli.display.text import console_on, escaped_text
    from comfy_test.host.features.publish import gate as site

    judgement = site.gate(branch, commit, repo)
    console = console_on(sys.stdout)
    for lane in judgement.passed:
        but = f", but {judgement.caveats[lane]}" if lane in judgement.caveats else ""
        console.print(escaped_text(f"passed   {lane}{but}", "yellow" if but else "green"))
    for lane, reason in judgement.not_run.items():
        console.print(escaped_text(f"not run  {lane}: {reason}", "yellow"))
    for lane, objection in judgement.objections.items():
        console.print(escaped_text(f"refused  {lane}: {objection}", "red"))
    report_not_run_to_github(judgement.not_run, sys.stdout)
    if judgement.objections:
        raise typer.Exit(EXIT_FAILED)


def generate_index(
    root: Annotated[Path, typer.Argument(help="The folder that holds <branch>/<lane>/results.json.")],
    branch: Annotated[
        str | None, typer.Option("--branch", "-b", metavar="NAME", help="Also render this branch's index and reports.")
    ] = None,
    repo_name: Annotated[str | None, typer.Option(metavar="NAME", help="The title. Default: the pack's name.")] = None,
) -> None:
    """Render a site's dashboard in place. Nothing is committed or pushed."""
    from comfy_test.host.features.publish import indexes

    print(f"Wrote {indexes.generate_index(root, branch, repo_name)}")
