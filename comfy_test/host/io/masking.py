"""The code that finds and masks secrets in any kind of file, including a picture's or a video's metadata."""

from __future__ import annotations

import io
import mmap
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from PIL import PngImagePlugin

from comfy_test.model.secrets import SHORTEST_GUESS, pattern_of

_PNG = b"\x89PNG\r\n\x1a\n"
_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"eXIf", b"comf")
_LARGEST_TEXT = 64 * 2**20


def holds_secret(file: Path, secrets: Collection[str]) -> bool:
    """Return whether a file contains any of the secrets."""
    return _search(file, secrets, mask=False)


def mask_file(file: Path, secrets: Collection[str]) -> None:
    """Overwrite each secret with as many asterisks, so that the lengths stored in the file stay correct."""
    _search(file, secrets, mask=True)


def _search(file: Path, secrets: Collection[str], mask: bool) -> bool:
    if not (secrets and file.stat().st_size):
        return False
    access = mmap.ACCESS_WRITE if mask else mmap.ACCESS_READ
    # The file is mapped, so that its size costs no memory.
    with file.open("r+b" if mask else "rb") as opened, mmap.mmap(opened.fileno(), 0, access=access) as content:
        is_png = content[: len(_PNG)] == _PNG
        is_binary = not is_png and b"\0" in content[:8192]
        # Pixel and audio data can contain any short secret by chance, so only long secrets count there.
        if not (text := pattern_of(secret for secret in secrets if not is_binary or len(secret) >= SHORTEST_GUESS)):
            return False
        pattern = re.compile(text.pattern.encode(errors="surrogateescape"))
        if not is_png:
            spans = [found.span() for found in pattern.finditer(content)]
            for start, end in spans if mask else ():
                content[start:end] = b"*" * (end - start)
            return bool(spans)
        masked = _masked_png(content[:], pattern)
    if masked and mask:
        file.write_bytes(masked)
    return masked is not None


def _masked_png(png: bytes, pattern: re.Pattern[bytes]) -> bytes | None:
    """Return the PNG with its metadata masked, or None if the metadata has no secret."""
    out, found = io.BytesIO(), 0
    out.write(_PNG)
    for kind, data in _chunks(png):
        if kind in _METADATA:
            kind, data = _uncompressed(kind, data)
            data, count = pattern.subn(lambda secret: b"*" * len(secret[0]), data)
            found += count
        PngImagePlugin.putchunk(out, kind, data)
    return out.getvalue() if found else None


def _chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = len(_PNG)
    while at + 8 <= len(png):
        size = int.from_bytes(png[at : at + 4], "big")
        yield png[at + 4 : at + 8], png[at + 8 : at + 8 + size]
        at += size + 12


def _uncompressed(kind: bytes, data: bytes) -> tuple[bytes, bytes]:
    keyword, _, rest = data.partition(b"\0")
    with suppress(zlib.error, ValueError):
        if kind == b"zTXt":
            return b"tEXt", keyword + b"\0" + zlib.decompressobj().decompress(rest[1:], _LARGEST_TEXT)
        if kind == b"iTXt" and rest[:1] == b"\1":
            *names, packed = rest[2:].split(b"\0", 2)
            return kind, b"\0".join([keyword, b"", b"", *names, zlib.decompressobj().decompress(packed, _LARGEST_TEXT)])
    return kind, data
