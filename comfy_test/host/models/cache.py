"""The cache of downloaded models, which stores each file once under its SHA-256 for all packs and lanes.

A declared model comes from the user's own copy, or else from the cache, or else from a download.
"""

from __future__ import annotations

import hashlib
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import requests

from comfy_test.errors import BrokenError, DownloadError
from comfy_test.host.io.files import file_digest
from comfy_test.host.io.http import get
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.locks import building
from comfy_test.host.io.signals import stop_if_asked
from comfy_test.host.models.declared import Declared
from comfy_test.host.models.folders import ModelIndex
from comfy_test.host.request import Request
from comfy_test.host.settings.env import value_of
from comfy_test.host.settings.sources import Sources, cache_folder, setting, without_credentials
from comfy_test.model.finding import Finding, finding, listed, size_text

_MAX_TRIES_WITHOUT_PROGRESS = 3
_PARTIAL, _PAST_THE_END = 206, 416


class GatedError(DownloadError):
    """The model's server requires a login."""


class ModelCache:
    """The folder of downloaded models, in which interrupted downloads can be resumed."""

    def __init__(self, sources: Sources, secrets: Mapping[str, str]) -> None:
        self._sources, self._secrets = sources, secrets
        self.root = Path(value_of("MODEL_CACHE") or cache_folder() / "models").expanduser().resolve()

    def find(self, model: Declared) -> Path | None:
        """Return the cached file of a model, or None if it has not been downloaded."""
        note = self._entry(model, ".sha256")
        digest = model.sha256 or (note.read_text("ascii") if note.exists() else None)
        return file if digest and (file := self.root / "sha256" / digest).is_file() else None

    def fetch(self, model: Declared, journal: Journal) -> Path:
        """Download a model unless it is cached, and return its file.

        Raise DownloadError if the declaration is wrong, and BrokenError if the network or the disk fails.
        """
        with building(f"the model {model.sha256 or model.url}", journal):
            if found := self.find(model):
                return found
            try:
                return self._fetch(model, journal)
            except OSError as error:
                advice = "Make room, or name another folder in COMFY_TEST_MODEL_CACHE."
                raise BrokenError(f"{model.path} can't be kept in {self.root}: {error.strerror}. {advice}") from None

    def _fetch(self, model: Declared, journal: Journal) -> Path:
        part = self._entry(model, ".part")
        for folder in (part.parent, self.root / "sha256"):
            folder.mkdir(parents=True, exist_ok=True)
        resumed = part.exists()
        journal.step(f"{'Resuming the download of' if resumed else 'Downloading'} the model {model.path}")
        self._complete(model, part, journal)
        digest = file_digest(part)
        if model.sha256 not in (None, digest):
            part.unlink()
            if resumed:  # The earlier part may have been the bad one.
                return self._fetch(model, journal)
            raise DownloadError(f"its SHA-256 is {digest}, not the declared {model.sha256}")
        part.chmod(0o644)  # The lane runs as another user, who must be able to read the file.
        file = part.replace(self.root / "sha256" / digest)
        self._entry(model, ".etag").unlink(missing_ok=True)
        if not model.sha256:
            self._entry(model, ".sha256").write_text(digest, "ascii")
        return file

    def _complete(self, model: Declared, part: Path, journal: Journal) -> None:
        part.touch()
        furthest = failures = 0
        while True:
            try:
                return self._append(model, part, journal)
            except requests.RequestException as error:
                size = part.stat().st_size
                furthest, failures = max(furthest, size), 0 if size > furthest else failures + 1
                if failures == _MAX_TRIES_WITHOUT_PROGRESS:
                    raise BrokenError(
                        f"The model {model.path} can't be downloaded: {without_credentials(str(error))}. Check the "
                        f"network and {setting('proxy')}. The next run resumes the download."
                    ) from None

    def _append(self, model: Declared, part: Path, journal: Journal) -> None:
        have, etag = part.stat().st_size, self._entry(model, ".etag")
        headers = {"Accept-Encoding": "identity"}
        # With no hash, only the server can tell that two parts are of one file.
        if have and (model.sha256 or etag.exists()):
            headers |= {"Range": f"bytes={have}-"} | ({} if model.sha256 else {"If-Range": etag.read_text("latin-1")})
        if model.token_name and (token := self._secrets.get(model.token_name)):
            headers["Authorization"] = f"Bearer {token}"
        with get(model.address, self._sources, headers, untrusted=True) as response:
            if response.status_code == _PAST_THE_END and "Range" in headers:
                return
            _require_content(response)
            have = have if response.status_code == _PARTIAL else 0
            total = have + int(response.headers.get("Content-Length") or 0)
            if total - have > shutil.disk_usage(part.parent).free:
                raise OSError(0, f"it takes {size_text(total, decimal=True)}, which the disk lacks")
            etag.unlink(missing_ok=True)
            if re.fullmatch(r'".+"', response.headers.get("ETag", "")):
                etag.write_text(response.headers["ETag"], "latin-1")
            with part.open("ab" if have else "wb") as out:
                logged_at = journal.now()
                for chunk in response.iter_content(2**16):
                    stop_if_asked()
                    out.write(chunk)
                    if journal.now() - logged_at > 1:
                        logged_at = journal.now()
                        of = f" of {size_text(total, decimal=True)}" if total else ""
                        journal.log(f"{model.path}: {size_text(out.tell(), decimal=True)}{of}", "build")

    def _entry(self, model: Declared, suffix: str) -> Path:
        return self.root / "downloads" / ((model.sha256 or hashlib.sha256(model.url.encode()).hexdigest()) + suffix)


def _require_content(response: requests.Response) -> None:
    answer = f"its server answers {response.status_code} {response.reason}"
    if response.status_code in (401, 403):
        raise GatedError(answer)
    if response.status_code in (400, 404, 410):
        raise DownloadError(answer)
    response.raise_for_status()
    if response.headers.get("Content-Type", "").startswith("text/html"):
        if response.history and urlsplit(response.url).path == "/login":
            raise GatedError("its server leads to a login page")
        raise DownloadError("that address is a web page, not the file")


def supply(
    model_index: ModelIndex, declared: Sequence[Declared], request: Request, journal: Journal
) -> Iterator[Finding]:
    """Add a pack's declared models to the index, and yield a finding for each that is unavailable.

    A token is used only if the pack gets that token anyway.
    """
    if not declared:
        return
    cache, absent = ModelCache(request.sources, request.secrets), []
    by_path = {model.path: model for model in declared}
    for model in map(by_path.__getitem__, model_index.lacking(by_path)):
        file, url = cache.find(model), without_credentials(model.url)
        if file is None and not model.may_be_fetched:
            message = f"{model.path} is not downloaded: it has no SHA-256, and {url} is on no known model hub."
            yield finding("warning", "model-not-downloaded", message, "Add its `hash`.", file=model.file)
        elif file is None and not request.download_models:
            absent.append(model)
        else:
            try:
                file = file or cache.fetch(model, journal)
                model_index.add(model.path, file, file, sha256=file.name, url=url)
            except GatedError as error:
                hint = f"Pass --secret {model.token_name}, or bring" if model.token_name else "Bring"
                message = f"{model.path} needs a login at {url}: {error}."
                yield finding(
                    "warning", "model-not-downloaded", message, f"{hint} a copy with --models.", file=model.file
                )
            except DownloadError as error:
                message = f"{model.path} can't be downloaded from {url}: {error}."
                hint = "Correct the model's address or hash. Your users get the same error."
                yield finding("error", "model-download-failed", message, hint, file=model.file)
    if absent:
        message = f"Declared, and not downloaded: {listed(model.path for model in absent)}."
        hint = "Pass --download-models to fetch each once, or --models with a folder that has them."
        yield finding("note", "model-not-downloaded", message, hint, file=absent[0].file)
