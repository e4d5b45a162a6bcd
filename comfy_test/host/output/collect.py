"""The collection of a lane's files. They are untrusted, so only plain files are written, and only inside the folder."""

from __future__ import annotations

import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import islice
from pathlib import Path

from comfy_test.errors import BrokenError
from comfy_test.host.output.folders import is_full
from comfy_test.model.finding import size_text
from comfy_test.model.job import Limits

MAX_OUTPUT_BYTES = Limits.model_fields["output_bytes"].default
_UNSAFE_PART = re.compile(r'\.*|.*[<>:"\\|?*\x00-\x1f].*|.*[. ]', re.DOTALL)
_MEDIA = re.compile(r"screenshots/[^/]+\.png|videos/[^/]+/driver\.mp4")
# Only the host writes these files. Any other file in a lane's outbox comes from a custom hook.
_HOSTS_OWN = re.compile(
    r"(.*/)?(results\.json|index\.html|\.[^/]*)(/|$)|(events\.jsonl|install\.jsonl|lock\.json|junit\.xml|session\.log"
    r"|server\.log|crash_dump\.log|models\.json|javascript\.json|comfy-test\.toml|logs|screenshots|videos)(/|$)",
    re.IGNORECASE,
)


@contextmanager
def received(chunks: Iterable[bytes], most_bytes: int | None = None) -> Iterator[tarfile.TarFile]:
    """Store a stream from a lane in a temporary file, and yield it as a tar archive. Its size is limited."""
    most = most_bytes or MAX_OUTPUT_BYTES
    with tempfile.TemporaryFile() as spool:
        # A transfer that is given up must be ended, or its sender waits.
        with closing(chunks) if isinstance(chunks, Generator) else nullcontext():
            for chunk in chunks:
                spool.write(chunk)
                if spool.tell() > most:
                    raise _too_much(size_text(most), "output-size")
        spool.seek(0)
        try:
            with tarfile.open(fileobj=spool, mode="r:") as archive:
                yield archive
        except tarfile.TarError as error:
            raise BrokenError(f"The lane's output did not arrive whole: {error}.") from None


def lane_may_write(path: str) -> bool:
    """Return whether a lane may write this path in its folder, which is false for the host's own files."""
    return bool(_MEDIA.fullmatch(path)) or not _HOSTS_OWN.match(path)


def unpack(
    archive: tarfile.TarFile,
    into: Path,
    allowed: Callable[[str], bool] = lane_may_write,
    most_files: int | None = None,
    landed: Callable[[Path], None] = lambda _: None,
) -> list[str]:
    """Unpack the files under the archive's top folder, and return the names that were refused."""
    refused = []
    if most_files and next(islice(archive, most_files + 1, None), None):
        raise _too_much(f"{most_files:,} files and folders", "output-files")
    for member in archive:
        path = member.name.partition("/")[2]
        if member.isdir():
            continue
        safe = not any(_UNSAFE_PART.fullmatch(part) for part in path.split("/"))
        content = archive.extractfile(member) if member.isreg() and not member.issparse() else None
        if content is None or not safe or not allowed(path):
            refused.append(ascii(path))
            continue
        try:
            (into / path).parent.mkdir(parents=True, exist_ok=True)
            target = (into / path).open("xb")
        except (OSError, ValueError) as error:  # The name is invalid on this file system, or the file exists already.
            if is_full(error):
                raise
            refused.append(ascii(path))
            continue
        with target:
            shutil.copyfileobj(content, target)
        landed(into / path)
    return refused


def _too_much(amount: str, limit: str) -> BrokenError:
    return BrokenError(f"The lane's output is over {amount}, and was not collected. Raise --limit {limit}.")
