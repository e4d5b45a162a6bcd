"""The code that opens a stored run from a folder, a lock file, a CI artifact's zip or a published address."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urljoin, urlsplit

import requests

from comfy_test.errors import BrokenError, ConfigError, unknown_name
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.http import get
from comfy_test.host.settings.sources import Sources, setting, without_credentials
from comfy_test.model.finding import listed
from comfy_test.model.lock import LOCK, Lock
from comfy_test.model.result import TestResult
from comfy_test.model.stored import read_stored

RESULTS = "results.json"
LARGEST_DOCUMENT = 64 * 2**20
LARGEST_ARCHIVE = 8 * 2**30
_LANES_UNDER = ("", "*/", "*/*/", "*/*/*/")


@dataclass(frozen=True)
class StoredRun:
    """An opened stored run, with its lock."""

    shown: str
    """The run's source, as messages show it."""
    lock: Lock
    folder: Path
    """The lane's folder. For a published run, it has only the lock and the results."""

    def results(self) -> TestResult | None:
        """Return the run's results, or None if they are not beside the lock."""
        file = self.folder / RESULTS
        results = read_stored(TestResult, _read(file), f"The {RESULTS} of {self.shown}") if file.is_file() else None
        return results if results and results.run_id == self.lock.run_id else None


@contextmanager
def open_stored(source: str, sources: Sources, lane: str | None = None) -> Iterator[StoredRun]:
    """Yield the stored run at `source`, downloaded and unzipped if necessary. `lane` chooses among several lanes."""
    shown = without_credentials(source)
    with scratch_folder() as scratch:
        remote = source.lower().startswith(("http://", "https://"))
        path = _download(source, scratch, sources) if remote else Path(source).expanduser()
        if not path.exists():
            raise ConfigError(f"There is no {shown}. Name a lane's folder, a {LOCK}, a zip or a published address.")
        if path.is_file() and zipfile.is_zipfile(path):
            path = _unzip(path, scratch / "unzipped", shown)
        elif path.name in (RESULTS, "index.html", "events.jsonl"):
            path = path.parent
        file = path if path.is_file() else _lock_under(path, shown, lane)
        what = shown if Path(shown).name == file.name else f"The {LOCK} of {shown}"
        lock = read_stored(Lock, _read(file), what)
        if lane and lock.lane != lane:
            raise unknown_name("lane", lane, [lock.lane])
        yield StoredRun(shown, lock, file.parent)


def _lock_under(folder: Path, shown: str, lane: str | None) -> Path:
    found = next(filter(None, (sorted(folder.glob(f"{under}{LOCK}")) for under in _LANES_UNDER)), [])
    if not found:
        old = " Runs of comfy-test 0.4 have none." if any(folder.glob(f"**/{RESULTS}")) else ""
        raise ConfigError(f"{shown} holds no {LOCK}.{old}")
    chosen = [file for file in found if file.parent.name == lane] if lane and len(found) > 1 else found
    if not chosen:
        raise unknown_name("lane", str(lane), [file.parent.name for file in found])
    if len(chosen) > 1:
        names = listed(file.parent.relative_to(folder).as_posix() for file in chosen)
        raise ConfigError(f"{shown} holds several lanes ({names}). Name one's folder, or choose with --lane.")
    return chosen[0]


def _read(file: Path) -> bytes:
    try:
        if file.stat().st_size > LARGEST_DOCUMENT:
            raise ConfigError(f"{file} is over {LARGEST_DOCUMENT >> 20} MiB, which is too large for a {file.name}.")
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(f"{file} can't be read: {error.strerror}.") from None


def _unzip(file: Path, into: Path, shown: str) -> Path:
    """Unzip an untrusted archive. This is safe because zipfile creates no links, and nothing outside the folder."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_ARCHIVE:
                raise ConfigError(
                    f"{shown} unpacks to over {LARGEST_ARCHIVE >> 30} GiB. Unzip one lane, and pass its folder."
                )
            archive.extractall(into)
    except (zipfile.BadZipFile, OSError, RuntimeError) as error:
        raise ConfigError(f"{shown} can't be unpacked: {error}.") from None
    return into


def lane_address(url: str) -> str:
    """Return the URL of a lane's folder, from its report's URL or from a dashboard's `#branch/lane/workflow`."""
    parts = urlsplit(url)
    page = PurePosixPath(parts.path)
    path = str(page.parent) if page.name in (LOCK, RESULTS, "index.html") else parts.path
    place = [quote(unquote(part), safe="") for part in parts.fragment.split("/")]
    deep = f"{place[0]}/{place[1]}/" if len(place) > 1 and place[0] else ""
    return parts._replace(path=f"{path.rstrip('/')}/{deep}", query="", fragment="").geturl()


def _download(url: str, into: Path, sources: Sources) -> Path:
    if urlsplit(url).path.lower().endswith(".zip"):
        spec = {url: (into / "run.zip", LARGEST_ARCHIVE)}
    else:
        spec = {urljoin(lane_address(url), name): (into / name, LARGEST_DOCUMENT) for name in (LOCK, RESULTS)}
    for address, (file, most) in spec.items():
        if not _fetch(address, file, most, sources) and file.name != RESULTS:
            raise ConfigError(
                f"There is nothing at {without_credentials(address)}. Give the address of a lane's report; "
                "download a CI artifact yourself, as that needs a login."
            )
    return next(iter(spec.values()))[0]


def _fetch(url: str, file: Path, most: int, sources: Sources) -> bool:
    shown = without_credentials(url)
    try:
        with get(url, sources) as response:
            if response.status_code in (401, 403, 404, 410):
                return False
            response.raise_for_status()
            with file.open("wb") as out:
                for chunk in response.iter_content(2**20):
                    if out.tell() + len(chunk) > most:
                        raise ConfigError(f"{shown} is over {most >> 20} MiB, which is too large for a {file.name}.")
                    out.write(chunk)
    except requests.RequestException as error:
        cause = without_credentials(str(error))
        raise BrokenError(f"{shown} can't be fetched: {cause}. Check the network and {setting('proxy')}.") from None
    return True
