"""comfy-test publish, and comfy-test promote"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

if TYPE_CHECKING:
    from comfy_test.host.publish.publish import Published

Repo = Annotated[
    str | None,
    typer.Option("--repo", "-r", metavar="REPO", help="owner/repo, a git URL or a folder. Default: the origin remote."),
]
SiteLimit = Annotated[float, typer.Option(min=0, metavar="MB", help="Old media is removed to stay under this.")]
_SITE_MB = 900  # GitHub Pages takes 1 GB.


def publish(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A lane's folder, or any folder above it.")],
    repo: Repo = None,
    max_site_mb: SiteLimit = _SITE_MB,
) -> None:
    """Put results on the repository's gh-pages branch, with a dashboard and a badge."""
    from comfy_test.host.publish import publish as site

    _tell(site.publish(folder, repo, max_site_mb * 1e6))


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
    from comfy_test.host.publish import publish as site

    _tell(site.promote(source, target, repo, max_site_mb * 1e6, preview_with))


def _tell(published: "Published") -> None:
    from comfy_test.cli.text import console_on, inert

    console = console_on(sys.stdout)
    for note in published.notes:
        console.print(inert(note, "yellow"))
    heading = "Published to" if published.pushed else "Nothing changed on"
    console.print(inert(f"{heading} gh-pages of {published.remote}:"), soft_wrap=True)
    for place in published.places:
        site = published.remote.site_url
        console.print(inert(f"  {site}#{quote(place, safe='/+')}" if site else f"  {place}"), soft_wrap=True)
