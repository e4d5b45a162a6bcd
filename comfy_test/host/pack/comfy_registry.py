"""The client of the Comfy Registry's API, which calls a pack a node. It downloads a pack as ComfyUI-Manager does."""

from __future__ import annotations

import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import IO, TypeVar

import requests
from pydantic import BaseModel, Field, ValidationError
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.io.http import get
from comfy_test.host.settings.sources import Sources, setting, without_credentials
from comfy_test.model.finding import size_text

COMFY_REGISTRY = "https://api.comfy.org"
ID, VERSION = r"\w[\w.-]{0,99}", r"\d+\.\d+\.\d+"
LATEST = "latest"
_PAGE_SIZE, _MOST_PAGES, _TRIES = 100, 10_000, 3
_WITHDRAWN = ("Banned", "Deleted")
_Answer = TypeVar("_Answer", bound=BaseModel)


class _Release(BaseModel):
    version: str = ""
    status: str = ""
    download_url: str = Field(default="", alias="downloadUrl")


class _Entry(BaseModel):
    id: str = ""
    status: str = ""
    latest_version: _Release | None = None


class _Page(BaseModel):
    nodes: list[_Entry] | None
    total_pages: int = Field(alias="totalPages")


@cache
def repository_of(pack_id: str, sources: Sources) -> str | None:
    """Return the repository that a pack's publisher gave, which is untrusted text, or None if there is none.

    Raise ConfigError if the Registry has banned the pack, and BrokenError if the Registry can't be used.
    """
    if not re.fullmatch(ID, pack_id, re.ASCII):
        return None
    try:
        with get(f"{_address(sources)}/nodes/{pack_id}", sources, untrusted=True) as response:
            if response.status_code == requests.codes.not_found:
                return None
            response.raise_for_status()
            entry = response.json()
    except requests.RequestException as error:
        cause = without_credentials(str(error))
        raise BrokenError(f"The Comfy Registry can't be asked: {cause}. Check {setting('comfy_registry')}.") from None
    if not isinstance(entry, dict):
        return None
    if entry.get("status") == "NodeStatusBanned":
        raise ConfigError("The Comfy Registry has banned that pack.")
    return repository if isinstance(repository := entry.get("repository"), str) else None


def listed_packs(sources: Sources) -> Iterator[tuple[str, str | None]]:
    """Yield the id of each pack in the Registry, with its latest version or with None if it has none to install."""
    for number in count(1):
        page = _ask(_Page, f"nodes?page={number}&limit={_PAGE_SIZE}", "the list of packs", sources)
        for entry in page.nodes or ():
            release = entry.latest_version or _Release()
            withdrawn = entry.status.endswith(_WITHDRAWN) or release.status.endswith(_WITHDRAWN)
            yield entry.id, None if withdrawn else release.version or None
        if number >= min(page.total_pages, _MOST_PAGES) or not page.nodes:
            return


def download(pack: str, version: str, into: Path, sources: Sources, max_bytes: int) -> str:
    """Unpack a pack's published archive into a new folder, and return its version. `version` may be `latest`."""
    name, query = f"{pack}@{version}", "" if version == LATEST else f"?version={version}"
    release = _ask(_Release, f"nodes/{pack}/install{query}", name, sources)
    if not release.download_url.startswith(("https://", "http://")):
        raise ConfigError(f"The Comfy Registry has no archive of {name}. Name another version.")
    with tempfile.TemporaryFile() as file:
        _fetch(release.download_url, file, f"the archive of {name}", sources, max_bytes, untrusted=True)
        try:
            with zipfile.ZipFile(file) as archive:
                # A repository's own config could make git run a program on this machine.
                members = [each for each in archive.infolist() if ".git" not in each.filename.lower().split("/")]
                if sum(member.file_size for member in members) > max_bytes:
                    raise ConfigError(f"{name} unpacks to over {size_text(max_bytes)}. Raise --max-pack-size.")
                into.mkdir(parents=True)
                archive.extractall(into, members)  # zipfile creates no link, and nothing outside the folder.
        except (zipfile.BadZipFile, RuntimeError, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise ConfigError(f"The Comfy Registry's archive of {name} can't be unpacked: {error}.") from None
    return release.version or version


def _address(sources: Sources) -> str:
    return (sources.comfy_registry or COMFY_REGISTRY).rstrip("/")


def _ask(kind: type[_Answer], path: str, what: str, sources: Sources) -> _Answer:
    url = f"{_address(sources)}/{path}"
    with tempfile.TemporaryFile() as file:
        _fetch(url, file, what, sources, 64 * 2**20, untrusted=False)
        try:
            return kind.model_validate_json(file.read())
        except ValidationError:
            raise BrokenError(
                f"{without_credentials(url)} does not answer as the Comfy Registry does. "
                f"Check {setting('comfy_registry')}."
            ) from None


def _fetch(url: str, file: IO[bytes], what: str, sources: Sources, max_bytes: int, untrusted: bool) -> None:
    """Download into `file`, and rewind it. A sweep makes thousands of requests, so a failed one is repeated."""
    outage = retry_if_exception_type(requests.RequestException)
    with _explained(what):
        for attempt in Retrying(
            stop=stop_after_attempt(_TRIES), wait=wait_exponential(0.5), retry=outage, reraise=True
        ):
            with attempt, get(url, sources, untrusted=untrusted) as response:
                if response.status_code in (400, 403, 404, 410):
                    raise ConfigError(
                        f"The Comfy Registry does not serve {what} (HTTP {response.status_code}). "
                        f"Check the name, and {setting('comfy_registry')}."
                    )
                response.raise_for_status()
                file.truncate(file.seek(0))
                for chunk in response.iter_content(2**20):
                    if file.tell() + file.write(chunk) > max_bytes:
                        raise ConfigError(
                            f"The download of {what} is over {size_text(max_bytes)}. Raise --max-pack-size."
                        )
    file.seek(0)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        raise BrokenError(
            f"The Comfy Registry can't be reached. The request for {what} failed: {without_credentials(str(error))}. "
            f"Check the network and {setting('comfy_registry')}."
        ) from None
