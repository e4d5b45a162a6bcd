"""The commands `comfy-test docker list` and `prune`."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.flags.options import option
from comfy_test.errors import EXIT_BROKEN
from comfy_test.host.settings.env import archives_folder

if TYPE_CHECKING:
    from comfy_test.host.images.inventory import Image

_FIELDS = ("id", "name", "kind", "contents", "created", "size", "own_size", "digests")


def list_images(as_json: Annotated[bool, option("--json", text="Print JSON.")] = False) -> None:
    """List comfy-test's images on the engine, and the image archives that it saved."""
    from comfy_test.executors.docker.engine import engine
    from comfy_test.host.images.inventory import inventory
    from comfy_test.host.launchers.docker.caches.downloads import caches

    with engine(None) as client:
        images, downloads = inventory(client), caches(client)
    archives = {str(file): file.stat().st_size for file in sorted(archives_folder().glob("*.tar.zst"))}
    if as_json:
        rows = [{field: getattr(image, field) for field in _FIELDS} for image in images]
        print(json.dumps({"schema": 1, "images": rows, "archives": archives, "download_caches": downloads}, indent=2))
        return
    _show(images)
    print(f"{_total(images)} in all." if images else "No image yet. A run builds the images that it needs.")
    for file, size in archives.items():
        print(f"Saved: {file} ({_size(size)})")
    _show_caches("Download cache", downloads)


def prune(
    everything: Annotated[bool, option("--all", text="Also remove the newest lanes and download caches.")] = False,
    dry_run: Annotated[bool, option("--dry-run", text="Only list what would be removed.")] = False,
) -> None:
    """Remove comfy-test's images, except the newest lane for each version of torch and Python."""
    from comfy_test.executors.docker.engine import engine
    from comfy_test.host.images.inventory import discard, inventory, unneeded
    from comfy_test.host.launchers.docker.caches.downloads import caches, remove_caches

    with engine(None) as client:
        images = inventory(client)
        spare = unneeded(images, everything)
        refusals = {image.id: cause for image in spare if not dry_run and (cause := discard(client, image))}
        downloads = caches(client) if everything else {}
        downloads = downloads if dry_run else {name: downloads[name] for name in remove_caches(client, downloads)}
    gone = [image for image in spare if image.id not in refusals]
    _show(gone)
    if gone or not downloads:
        print(f"{'Would remove' if dry_run else 'Removed'} {_total(gone)}." if gone else "Nothing to remove.")
    _show_caches(f"{'Would remove' if dry_run else 'Removed'} the download cache", downloads)
    for image in images:
        if cause := refusals.get(image.id) or image.held:
            print(f"Kept {image.name}: {cause}.")
    if refusals:
        raise typer.Exit(EXIT_BROKEN)


def _show(images: Sequence["Image"]) -> None:
    from comfy_test.cli.display.text import escaped_text

    width = max((len(image.name) for image in images), default=0)
    if images:
        print(f"{'IMAGE':{width}}  {'SIZE':>8}  {'ITS OWN':>8}  {'BUILT':10}  CONTENTS")
    for image in images:
        day, contents = datetime.fromtimestamp(image.created).date(), escaped_text(image.contents).plain
        print(f"{image.name:{width}}  {_size(image.size):>8}  {_size(image.own_size):>8}  {day}  {contents}")


def _show_caches(lead: str, downloads: dict[str, str]) -> None:
    from comfy_test.cli.display.text import escaped_text

    for volume, pack in downloads.items():
        print(f"{lead} of {escaped_text(pack).plain} ({volume})")


def _total(images: Sequence["Image"]) -> str:
    from comfy_test.model.finding import counted

    return f"{counted(len(images), 'image')}, about {_size(sum(image.own_size for image in images))}"


def _size(size: int) -> str:
    from comfy_test.model.finding import size_text

    return size_text(size, decimal=True)
