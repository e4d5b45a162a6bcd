"""The code that makes a public copy of a sweep, in a folder for a bucket or on a repository's gh-pages branch."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.features.publish.gh_pages import pages_of, remote_named
from comfy_test.host.features.publish.incoming import MAX_FILE_BYTES
from comfy_test.host.features.publish.indexes import render_again, require_own_site
from comfy_test.host.features.publish.public import make_public, public_files, require_no_secret
from comfy_test.host.features.publish.publish import MEDIA, Published, size_of
from comfy_test.host.features.publish.stored import check_site_format
from comfy_test.host.features.sweep import baseline
from comfy_test.host.features.sweep.ledger import LEDGER, SCHEMA, Ledger, Stopped, Tried
from comfy_test.host.features.sweep.pack_list import WHOLE_REGISTRY
from comfy_test.host.features.sweep.repeat import PUBLIC_FLAGS
from comfy_test.host.features.sweep.reports import write_history, write_reports
from comfy_test.host.features.sweep.status import results_in
from comfy_test.host.io.git import Git
from comfy_test.host.pack.checkout import url_of
from comfy_test.host.settings.sources import Sources
from comfy_test.report.sweep.cells import Cell, Row

SWEEPS = "sweeps"
"""The folder of a site that holds its sweeps."""
_MARK = "PUBLIC.txt"


def export_sweep(ledger: Ledger, into: Path, media: bool = True) -> Path:
    """Write the public copy of a sweep under the folder `into`, beside any earlier nights. Return the copy's folder."""
    target = into.resolve() / ledger.folder.name
    if target.is_relative_to(ledger.folder) or ledger.folder.is_relative_to(target):
        raise ConfigError(
            f"The copy of {ledger.folder} would replace it or lie inside it. Name another folder with --to."
        )
    if target.exists():
        if not (target / _MARK).is_file():
            raise ConfigError(f"{target} exists, and is no public copy of a sweep. Name another folder with --to.")
        shutil.rmtree(target)
    target.mkdir(parents=True)
    (target / _MARK).write_text("comfy-test replaces this folder when its sweep is published again.\n", "ascii")
    try:
        keys, lanes = _public_keys(ledger), []
        for inner in ("", baseline.ON_THE_OLD, baseline.ON_THE_NEW):
            if (ledger.folder / inner / LEDGER).is_file():
                lanes += _copy_runs(Ledger(ledger.folder / inner), target / inner, keys, media)
        _copy_comparison(ledger.folder, target, keys)
        write_reports(copy := Ledger(target))
        make_public(target)
        require_no_secret(target, [lane.relative_to(target).as_posix() for lane in lanes])
    except BaseException:
        shutil.rmtree(target)
        raise
    write_history(copy)
    return target


def publish_sweep(ledger: Ledger, repo: str | None, max_bytes: float) -> Published:
    """Put the public copy of a sweep on a repository's gh-pages branch. It loses its media if the site is too large."""
    git = Git(Sources())
    remote = remote_named(repo, git)

    def edit(site: Path) -> list[str]:
        check_site_format(site)
        require_own_site(site)
        (site / ".nojekyll").touch()
        for media in (True, False):
            export_sweep(ledger, site / SWEEPS, media)
            if size_of(site) <= max_bytes:
                return [] if media else [f"Left out the sweep's media, to keep the site under {max_bytes / 1e6:g} MB."]
        raise ConfigError(
            f"Even with no media of this sweep, the site is over {max_bytes / 1e6:g} MB. Delete old folders under "
            f"{SWEEPS}/ from gh-pages, raise --max-site-mb, or write a copy for a bucket with --to."
        )

    with pages_of(remote, git) as pages:
        notes, pushed = pages.change(edit, f"Publish {ledger.folder.name}")
    return Published(remote, [f"{SWEEPS}/{ledger.folder.name}"], notes, pushed)


def _public_keys(ledger: Ledger) -> dict[str, str]:
    """Return each pack's key in the copy. A folder of this machine keeps only its name."""
    keys: dict[str, str] = {}
    taken: set[str] = set()
    for key in ledger.asked[-1].packs:
        is_remote = key.startswith(f"{WHOLE_REGISTRY}:") or (url_of(key) and not key.startswith("file:"))
        public = key if is_remote else Row(key, {}).name
        keys[key] = f"{public}-{len(keys) + 1}" if public in taken else public
        taken.add(keys[key])
    return keys


def _copy_runs(ledger: Ledger, target: Path, keys: dict[str, str], media: bool) -> list[Path]:
    """Copy the public files of a sweep's finished lanes, and write a ledger for them. Return the lanes' folders."""
    target.mkdir(exist_ok=True)
    copy, asked, lanes = Ledger(target), ledger.asked[-1], []
    settings = {flag: value for flag, value in asked.settings.items() if flag in PUBLIC_FLAGS}
    packs = {key: keys[key] for key in asked.packs if key in keys}
    fields = {"schema_version": SCHEMA, "timestamp": ledger.asked[0].timestamp, "settings": settings, "name": None}
    copy.add(asked.model_copy(update=fields | {"packs": tuple(packs.values())}))
    for key in filter(ledger.placed.__contains__, packs):
        placed = ledger.placed[key]
        copy.add(
            placed.model_copy(update={"pack": packs[key], "exact": placed.exact if packs[key] == key else packs[key]})
        )
        for name, lane in ledger.lanes_of(key).items():
            if results_in(lane):
                lanes.append(_copy_lane(lane, target / placed.folder / name, media))
    copy.add(Tried(key="", notes=tuple(ledger.notes)))
    if ledger.stopped:
        copy.add(Stopped(reason=ledger.stopped))
    return lanes


def _copy_lane(lane: Path, target: Path, media: bool) -> Path:
    for file in public_files(lane):
        name = file.relative_to(lane)
        if file.stat().st_size <= MAX_FILE_BYTES and (media or name.parts[0] not in MEDIA):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target / name)
    make_public(target)
    render_again(target)
    return target


def _copy_comparison(folder: Path, target: Path, keys: dict[str, str]) -> None:
    """Copy the earlier results without their messages and links, and the blames that need the earlier runs."""

    def public(cell: Cell) -> Cell:
        return replace(cell, address=(), causes=tuple((cause, "") for cause, _ in cell.causes if cell.has_verdict))

    if earlier := baseline.read_table(folder / baseline.BASELINE):
        known = (row for row in earlier.rows if row.key in keys)
        rows = (Row(keys[row.key], {lane: public(cell) for lane, cell in row.cells.items()}) for row in known)
        baseline.write_table(target / baseline.BASELINE, replace(earlier, rows=tuple(rows)))
    if (folder / baseline.REGRESSIONS).is_file():  # Writing the reports then replaces this file.
        shutil.copyfile(folder / baseline.REGRESSIONS, target / baseline.REGRESSIONS)
