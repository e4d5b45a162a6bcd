"""The folder .source/ of a lane, with copies of the packs and local wheels that went into the lane.

With these copies, a run can be replayed after the pack's own folder has changed.
"""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from pydantic import Field

from comfy_test.errors import ConfigError
from comfy_test.host.io.archive import Member
from comfy_test.host.io.files import file_digest
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.files import PackFiles
from comfy_test.model.base import Data
from comfy_test.model.finding import Finding
from comfy_test.model.lock import LockedPack
from comfy_test.model.stored import read_stored

SOURCE = ".source"
LARGEST_FETCHABLE = 100 * 2**20
"""The size above which a pack is not copied, if it is an unchanged commit of a known remote."""
KEPT_WHEELS = f"{SOURCE}/wheels"


class _Listing(Data):
    """The facts about a pack's files that a zip or a Windows disk would lose."""

    schema_version: int = Field(default=1, alias="schema")
    files: dict[str, bool]
    """Whether each file is executable, by path."""
    folders: tuple[str, ...]
    links: dict[str, str]
    tracked: dict[str, str]
    findings: tuple[Finding, ...]


def locked(pack: Checkout) -> LockedPack:
    """Return a pack as a lock records it, with a hash of all its files."""
    digest = hashlib.sha256()
    for member in sorted(pack.files.members, key=lambda member: member.name):
        if isinstance(member.content, Path):
            digest.update(f"{member.name}\0{file_digest(member.content)}\0".encode())
        elif member.link:
            digest.update(f"{member.name}\0-> {member.link}\0".encode())
    return LockedPack(
        name=pack.name,
        origin=pack.origin,
        commit=pack.commit,
        branch=pack.branch,
        dirty=pack.dirty,
        content_hash=digest.hexdigest(),
        release=pack.release,
    )


def keep(pack: Checkout, lane_folder: Path) -> Checkout:
    """Copy a pack into the lane's folder, and return the copy.

    The lane gets the copy, so a file that is saved during the run can't make the lane differ from the lock.
    """
    members = pack.files.members
    files = {member.name: member for member in members if isinstance(member.content, Path)}
    size = sum((pack.root / name).stat().st_size for name in files)
    if pack.origin and pack.commit and not pack.dirty and size > LARGEST_FETCHABLE:
        return pack
    root = lane_folder / SOURCE / "packs" / pack.name
    root.mkdir(parents=True)
    for name in pack.files.paths:  # A link to a file becomes a copy of it, for the host's own reading.
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(pack.root / name, root / name)
    listing = _Listing(
        files={name: member.executable for name, member in files.items()},
        folders=tuple(member.name for member in members if member.content is None and member.link is None),
        links={member.name: member.link for member in members if member.link},
        tracked=dict(pack.files.tracked),
        findings=pack.files.findings,
    )
    _listing_file(lane_folder, pack.name).write_bytes(listing.model_dump_json().encode())
    return replace(pack, root=root, files=_files(root, listing))


def restore(pack: LockedPack, lane_folder: Path) -> Checkout | None:
    """Return the stored copy of a pack, or None unless it has exactly the locked files. The folder is untrusted."""
    file = _listing_file(lane_folder, pack.name)
    if not file.is_file():
        return None
    listing = read_stored(_Listing, file.read_bytes(), str(file))
    root = lane_folder.resolve() / SOURCE / "packs" / pack.name
    for name in (*listing.files, *listing.folders, *listing.links):
        if PureWindowsPath(name).anchor or ".." in PurePosixPath(name.replace("\\", "/")).parts:
            raise ConfigError(f"{file} names {name!r}, which is outside the pack.")
    if not all((root / name).is_file() for name in listing.files) or any(p.is_symlink() for p in _all_of(root)):
        return None
    copy = Checkout(pack.name, root, _files(root, listing), pack.origin, pack.commit, pack.branch, pack.dirty)
    copy = replace(copy, release=pack.release)
    return copy if locked(copy) == pack else None


def _all_of(root: Path) -> list[Path]:
    return [*root.parents[:2], root, *root.rglob("*")]


def _listing_file(lane_folder: Path, name: str) -> Path:
    return lane_folder / SOURCE / f"{name}.json"


def _files(root: Path, listing: _Listing) -> PackFiles:
    members = [Member(name, root / name, executable=runs) for name, runs in listing.files.items()]
    members += [Member(name) for name in listing.folders]
    members += [Member(name, link=target) for name, target in listing.links.items()]
    return PackFiles(tuple(sorted(members, key=lambda member: member.name)), listing.tracked, listing.findings)


def wheels_in(folder: Path | None) -> dict[Path, str]:
    """Return the `name==version` of each wheel in a folder."""
    found = {}
    for file in sorted(folder.glob("*.whl")) if folder else ():
        with suppress(InvalidWheelFilename):
            name, version, *_ = parse_wheel_filename(file.name)
            found[file] = f"{name}=={version}"
    return found


def keep_wheels(folder: Path | None, packages: Mapping[str, str], lane_folder: Path, every: bool = False) -> None:
    """Copy the local wheels that the run installed into its folder, because no index could supply them again.

    `every` copies all wheels, for a run that does not record which it installed.
    """
    installed = {f"{name}=={version}" for name, version in packages.items()}
    for file, release in wheels_in(folder).items():
        if every or release in installed:
            (lane_folder / KEPT_WHEELS).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, lane_folder / KEPT_WHEELS / file.name)
