"""The portable bundle of a ComfyUI release, which is downloaded and unpacked once for images and native runs."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import unquote

import requests

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.images.comfyui import LATEST, RECHECK, ComfyUI
from comfy_test.host.io.files import short_digest
from comfy_test.host.io.http import get
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.locks import building
from comfy_test.host.io.signals import stop_if_asked
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import Sources, cache_folder, setting, without_credentials
from comfy_test.model.finding import size_text
from comfy_test.model.job import BUNDLE

ASSET = "ComfyUI_windows_portable_nvidia.7z"
KEPT = 3
_TAG = re.compile(r"\w[\w.-]*", re.ASCII)
_PARTS = ("python_embeded/python.exe", "ComfyUI/main.py")


def find_bundle(version: str | None, sources: Sources, journal: Journal, refresh: bool = False) -> ComfyUI:
    """Return the bundle for a release's tag or `latest`, and download it if it is not cached.

    Its folder belongs to the cache: copy it, and run nothing in it.
    """
    releases = (sources.portable_releases or pins().portable_releases).rstrip("/")
    store = cache_folder() / "portable" / short_digest(without_credentials(releases).encode())
    store.mkdir(parents=True, exist_ok=True)
    tag = _tag_of(version)
    if tag == LATEST:
        tag = _latest(releases, store / ".latest", sources, journal, refresh)
    url, folder = f"{releases}/download/{tag}/{ASSET}", store / tag
    with building(f"the portable bundle {tag}", journal):
        if not _is_whole(folder):
            _remove(folder)
            _fetch(url, folder, sources, journal)
        os.utime(folder)
    _remove_older(store)
    identity = (folder / "sha256").read_text("ascii")
    return ComfyUI(without_credentials(url), folder / BUNDLE, identity, None, None, None, b"", is_bundle=True)


def version_in(source: str) -> str | None:
    """Return the release in a bundle's download URL, or None if it is not such a URL."""
    return match[1] if (match := re.search(rf"/download/([^/]+)/{re.escape(ASSET)}$", source)) else None


def _tag_of(version: str | None) -> str:
    text = (version or "").strip() or LATEST
    if not _TAG.fullmatch(text):
        raise ConfigError(f"`comfyui_portable_version` is '{version}'. Name a release, such as v0.3.75, or latest.")
    return LATEST if text.lower() == LATEST else re.sub(r"^[vV]?(?=\d+\.)", "v", text)


def _latest(releases: str, note: Path, sources: Sources, journal: Journal, refresh: bool) -> str:
    known = _text_in(note) if _TAG.fullmatch(_text_in(note)) else None
    if known and not refresh and time.time() - note.stat().st_mtime < RECHECK.total_seconds():
        return known
    journal.step(f"Looking up the latest release at {without_credentials(releases)}")
    try:
        with get(f"{releases}/latest", sources) as response:
            response.raise_for_status()
            tag = unquote(response.url.rpartition("/tag/")[2])
        cause = "its `latest` leads to no release"
    except requests.RequestException as error:
        tag, cause = "", without_credentials(str(error))
    if _TAG.fullmatch(tag):
        note.write_text(tag, "ascii")
        return tag
    if not known:
        raise BrokenError(f"The latest portable bundle can't be found: {cause}. Check {setting('portable_releases')}.")
    message = f"The latest portable bundle can't be checked ({cause}). Using {known}, which it was when last checked."
    journal.note("source-notice", message, f"Restore the connection, or set {setting('portable_releases')}.")
    return known


def _fetch(url: str, folder: Path, sources: Sources, journal: Journal) -> None:
    """Download and unpack a bundle. The folder appears complete or not at all."""
    seven_zip = _seven_zip()
    try:
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            archive, unpacked = Path(scratch, ASSET), Path(scratch, "unpacked")
            journal.step(f"Downloading the portable bundle {folder.name}")
            digest = _download(url, archive, sources, journal)
            journal.step("Unpacking the portable bundle")
            command = [seven_zip, "x", "-y", "-bso0", "-bsp0", f"-o{unpacked}", str(archive)]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
            lacking = [part for part in _PARTS if not (unpacked / BUNDLE / part).is_file()]
            if done.returncode or lacking:
                reply = " ".join(done.stderr.replace(str(archive), ASSET).split())[-300:]
                cause = f"7-Zip says: {reply}" if done.returncode else f"it has no {BUNDLE}/{lacking[0]}"
                raise BrokenError(
                    f"{without_credentials(url)} can't be used: {cause}. Check {setting('portable_releases')}."
                )
            (unpacked / "sha256").write_text(digest, "ascii")
            (unpacked / "size").write_text(_size_of(unpacked / BUNDLE), "ascii")
            unpacked.rename(folder)
    except requests.RequestException as error:
        raise BrokenError(
            f"The portable bundle can't be downloaded: {without_credentials(str(error))}. Check the network, "
            f"{setting('portable_releases')} and {setting('proxy')}."
        ) from None
    except OSError as error:
        advice = "Make room, or name another folder in COMFY_TEST_CACHE_DIR."
        raise BrokenError(f"The portable bundle can't be kept in {folder}: {error.strerror}. {advice}") from None


def _download(url: str, file: Path, sources: Sources, journal: Journal) -> str:
    digest, logged_at = hashlib.sha256(), journal.now()
    with get(url, sources) as response, file.open("wb") as out:
        if response.status_code == requests.codes.not_found:
            raise ConfigError(
                f"There is no {without_credentials(url)}. Set `comfyui_portable_version` to a release with a bundle."
            )
        response.raise_for_status()
        for chunk in response.iter_content(2**20):
            stop_if_asked()
            out.write(chunk)
            digest.update(chunk)
            if journal.now() - logged_at > 1:
                logged_at = journal.now()
                journal.log(f"{ASSET}: {size_text(out.tell(), decimal=True)}", "build")
    return digest.hexdigest()


def _seven_zip() -> str:
    """Return the path of 7-Zip. The archive uses the BCJ2 filter, which Python's 7z libraries lack."""
    installed = Path(os.environ.get("PROGRAMFILES", "/"), "7-Zip", "7z.exe")
    if program := next(filter(None, map(shutil.which, ("7zz", "7z", "7za", "7zr", str(installed)))), None):
        return program
    raise BrokenError(
        "Unpacking the portable bundle needs 7-Zip on this machine. Install it: apt-get install 7zip, "
        "brew install sevenzip, or winget install 7zip.7zip."
    )


def _remove_older(store: Path) -> None:
    bundles = sorted((each for each in store.iterdir() if each.name[0] != "."), key=lambda each: each.stat().st_mtime)
    for bundle in bundles[:-KEPT]:
        # Another run may still be copying a bundle that was used recently.
        if time.time() - bundle.stat().st_mtime > RECHECK.total_seconds():
            _remove(bundle)


def _remove(bundle: Path) -> None:
    if bundle.exists():
        with tempfile.TemporaryDirectory(dir=bundle.parent, prefix=".", ignore_cleanup_errors=True) as gone:
            bundle.rename(Path(gone, bundle.name))


def _is_whole(folder: Path) -> bool:
    """Return whether a cached bundle is complete.

    Hashing gigabytes at each run would be slow, so this notices only files that were removed or resized.
    """
    has_digest = re.fullmatch(r"[0-9a-f]{64}", _text_in(folder / "sha256"))
    return bool(has_digest) and _text_in(folder / "size") == _size_of(folder / BUNDLE)


def _size_of(folder: Path) -> str:
    sizes = [Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names]
    return f"{len(sizes)} files, {sum(sizes)} bytes"


def _text_in(file: Path) -> str:
    return file.read_text("ascii", errors="replace") if file.is_file() else ""
