"""Marker files outside ComfyUI's own folders, which show whether a route reads or changes a file there."""

from __future__ import annotations

import io
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PIL import Image

_STEM = "marker"
_CONTENT = "comfy-test-marker-content"
_UNNAMED = "comfy-test-unnamed-file"
_SIZE = (37, 23)
_TEXTS = ("", ".txt", ".csv", ".yaml", ".md", ".safetensors", ".mp4")
_UP = "../" * 12


class Markers:
    """A folder of marker files. A route may add a suffix to a name, so there is one for each usual suffix."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        picture = io.BytesIO()
        Image.new("RGB", _SIZE, "teal").save(picture, "PNG")
        self._files = {_STEM + suffix: f"{_CONTENT}: 1\n".encode() for suffix in _TEXTS}
        self._files[f"{_STEM}.json"] = json.dumps({"name": _CONTENT, _CONTENT: _CONTENT}).encode()
        self._files[f"{_STEM}.png"] = picture.getvalue() + _CONTENT.encode()
        self._files[f"{_UNNAMED}.png"] = self._files[f"{_UNNAMED}.txt"] = b""
        self._write()

    @property
    def paths(self) -> list[str]:
        """The values that lead to a marker, to a new file beside it or to their folder: by `..`, and from the root."""
        names = (f"/{_STEM}.txt", f"/{_STEM}", f"/{_STEM}.json", f"/{_STEM}.png", "/new.json", "")
        absolute = [self._folder.as_posix() + name for name in names]
        return [*(_UP + path.lstrip("/") for path in absolute), *absolute]

    def effect_of(self, answer: bytes) -> str | None:
        """Return what the last request did to the markers, as a verb and its object, and put them back."""
        files = self._folder.rglob("*") if self._folder.is_dir() else ()
        now = {file.name: file.read_bytes() if file.is_file() else b"" for file in files}
        if now != self._files:
            self._write()
            return "moves or deletes a file" if self._files.keys() - now.keys() else "writes a file"
        if _CONTENT.encode() in answer or _is_the_picture(answer):
            return "returns a file"
        return "lists a folder" if _UNNAMED.encode() in answer else None

    def _write(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        for name, content in self._files.items():
            (self._folder / name).write_bytes(content)


@contextmanager
def markers() -> Iterator[Markers]:
    """Keep marker files in the lane's temporary folder for the duration of the block."""
    with tempfile.TemporaryDirectory(prefix="comfy-test-") as folder:
        yield Markers(Path(folder, "outside"))


def _is_the_picture(answer: bytes) -> bool:
    """Return whether an answer is the marker picture, which a route may have encoded again."""
    with suppress(OSError, Image.DecompressionBombError):
        return Image.open(io.BytesIO(answer)).size == _SIZE
    return False
