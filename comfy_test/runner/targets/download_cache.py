"""The cache of wheels that earlier runs of this pack downloaded.

Nothing else is cached, so an install has the same result as it would without the cache. The pack can write to this
folder. So the runner lists each file's hash before any code that the pack chose has run in the lane, and signs that
manifest with a key that the pack lacks. A later run keeps only the files that match the manifest.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from comfy_test.model.job import Job
from comfy_test.model.signing import signed, verified

if TYPE_CHECKING:
    from comfy_test.runner.process.events import Events
    from comfy_test.runner.targets.base import Target

# The indexes' responses are not kept, because they would hide a new or withdrawn release. Wheels that were built from
# source are not kept, because they would hide a missing compiler.
_KEPT = ("wheels-v", "archive-v", "CACHEDIR.TAG")
_MANIFEST = "manifest"
_FOLDER = "folder"
_TIDYING_SECONDS = 120
_RUN_BY_PYTHON = ("*.pth", "sitecustomize*", "usercustomize*")


class DownloadCache:
    """A uv cache folder with a signed manifest, which shows whether a pack has changed its files."""

    def __init__(self, job: Job, site_packages: Path) -> None:
        assert job.places.download_cache is not None
        self._root, self._key, self._uv = Path(job.places.download_cache), job.cache_key, job.places.uv
        self._site_packages = site_packages
        self._listed: dict[str, str] = {}
        self._hooks = self._startup_hooks()
        self._is_trusted = True
        # uv copies, so that a pack which edits an installed file doesn't edit the cache.
        self.variables = {"UV_CACHE_DIR": str(self._root / "uv"), "UV_LINK_MODE": "copy"}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the cache for the duration of the block. Raise OSError if another lane has locked it."""
        import fcntl  # Windows lacks it, and only a Linux container has this cache.

        self._root.chmod(0o755)
        descriptor = os.open(self._root, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(descriptor)

    def check(self) -> bool:
        """Return whether the cache matches its manifest, and empty the cache if it does not."""
        self.remove_unlisted()
        is_whole = all(_fingerprint(self._root / name) == listed for name, listed in self._listed.items())
        if not is_whole:
            (self._root / _MANIFEST).unlink()
            self.remove_unlisted()
        # This removes the wheels that newer downloads have replaced.
        prune = [self._uv, "cache", "prune", "--no-config", "--cache-dir", str(self._root / "uv")]
        subprocess.run(prune, check=True, capture_output=True, timeout=_TIDYING_SECONDS)
        self.record()
        return is_whole

    def distrust(self) -> None:
        """Stop adding downloads to the manifest. Call this before any of the pack's code runs."""
        self._is_trusted = False

    def record(self) -> None:
        """Write the manifest after uv has run, unless code that the pack chose may have run.

        A build from source can run any code, and so can a start-up hook in site-packages.
        """
        self._is_trusted &= not any(self._root.glob("uv/sdists-v*/*/*"))
        if not self._is_trusted:
            return
        known, self._listed = self._listed, {"uv": _FOLDER}
        for part in self._root.glob("uv/*"):
            for path in (part, *_entries_under(part)) if part.name.startswith(_KEPT) else ():
                name = str(path.relative_to(self._root))
                is_unchanged = name in known and part.name.startswith("archive-v")  # uv never rewrites those.
                self._listed[name] = known[name] if is_unchanged else _fingerprint(path)
        (self._root / _MANIFEST).write_bytes(signed(self._key, json.dumps(self._listed).encode()))
        self._is_trusted = self._startup_hooks() == self._hooks  # A new hook runs when uv next starts Python.

    def remove_unlisted(self) -> None:
        """Delete each file that the manifest does not list, or all if its signature is not valid."""
        manifest = self._root / _MANIFEST
        text = None
        with suppress(OSError):
            text = verified(self._key, manifest.read_bytes()) if stat.S_ISREG(manifest.lstat().st_mode) else None
        self._listed = json.loads(text) if text else {}
        kept = {*self._listed, _MANIFEST} if text else set()
        for path in list(_entries_under(self._root))[::-1]:
            if str(path.relative_to(self._root)) not in kept:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def _startup_hooks(self) -> dict[Path, str]:
        return {path: _fingerprint(path) for pattern in _RUN_BY_PYTHON for path in self._site_packages.glob(pattern)}


@contextmanager
def download_cache(job: Job, target: Target, events: Events) -> Iterator[None]:
    """Let the target use the download cache during the block, if the job has one and it can be locked."""
    with ExitStack() as held:
        if job.places.download_cache:
            # If the cache is locked by another lane or is damaged, the install runs without it.
            with suppress(OSError, subprocess.SubprocessError):
                cache = DownloadCache(job, target.site_packages)
                held.enter_context(cache.locked())
                if not cache.check():
                    events.step("The download cache had been changed, so it was emptied")
                if job.under_layer:  # The layer's wheels may have brought a hook.
                    cache.distrust()
                target.cache = cache
        try:
            yield
        finally:
            target.cache = None


def tidy_download_cache(job: Job, target: Target) -> None:
    """Remove what the pack has left in the download cache, unless another lane has locked it."""
    if job.places.download_cache:
        held = target.cache
        cache = held or DownloadCache(job, target.site_packages)
        with suppress(OSError), nullcontext() if held else cache.locked():
            cache.remove_unlisted()


def _entries_under(folder: Path) -> Iterator[Path]:
    """Yield all entries under a folder, each folder before its content, without following links."""
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                path.chmod(0o755)
        yield from (Path(parent, name) for name in (*folders, *files))


def _fingerprint(path: Path) -> str:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return f"link to {path.readlink()}"
        if not stat.S_ISREG(mode):
            return _FOLDER if stat.S_ISDIR(mode) else "special"
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    except OSError:
        return "unreadable"
    return f"{mode:o} {digest.hexdigest()}"
