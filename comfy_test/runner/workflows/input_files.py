"""Gives a workflow the input files that it names: the pack's own if it ships them, else stand-ins."""

from __future__ import annotations

import glob
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from comfy_test.analysis.source import PackSource
from comfy_test.model.browser import MediaKind, StandIn
from comfy_test.runner.diagnosis.exceptions import is_model
from comfy_test.runner.server.sidecar_client import SidecarClient
from comfy_test.runner.session import Session

_KINDS: dict[str, MediaKind] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".gif"), "image"),
    **dict.fromkeys((".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a"), "audio"),
    **dict.fromkeys((".mp4", ".mov", ".mkv", ".webm"), "video"),
}
_FILE_NAME = re.compile(r"(?P<path>[^\n\0]{1,240}\.[A-Za-z][A-Za-z0-9]{1,11})(?: \[(?P<folder>input|output|temp)\])?")


def file_named(value: object) -> str | None:
    """Return the file that a widget's value names, or None if the value does not look like a file name."""
    match = _FILE_NAME.fullmatch(value) if isinstance(value, str) else None
    return match["path"] if match else None


class InputFiles:
    """Puts the input files of workflows into ComfyUI's folders, and remembers which of them are stand-ins."""

    def __init__(self, session: Session, sidecar: SidecarClient, source: PackSource | None = None) -> None:
        self._session, self._sidecar, self._source = session, sidecar, source or session.source
        self._comfyui = Path(session.job.places.comfyui)
        self.stand_ins: dict[str, Path] = {}
        """The file of each stand-in, by the widget value that names it."""

    def supply(self, value: str, workflow_file: str) -> bool:
        """Put the file that a widget's value names where ComfyUI looks for it, and return whether that was done.

        Nothing is done if the file exists, is a model, has an unsafe path, or can be neither copied nor generated.
        """
        match = _FILE_NAME.fullmatch(value)
        spelled = match["path"] if match else "/"
        if self._session.target.is_windows:  # A path with a drive letter is absolute.
            spelled = re.sub(r"^[A-Za-z]:|\\", "/", spelled)
        path = PurePosixPath(spelled)
        if not match or path.is_absolute() or ".." in path.parts or "://" in value or is_model(path.name):
            return False
        comfyui = self._comfyui
        # A loader that takes a path reads it from ComfyUI's own folder.
        target = (
            comfyui / path if path.parts[0] in ("input", "output") else comfyui / (match["folder"] or "input") / path
        )
        shipped, kind = self._shipped(path, workflow_file), _KINDS.get(path.suffix.lower())
        if shipped and "*" in path.name:
            target = target.with_name(PurePosixPath(shipped).name)
        if target.exists() or not (shipped or kind):
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
        self._session.supplied.append(target)
        if shipped:
            self._session.events.log(f"Using the pack's {shipped} as the input {path}")
            shutil.copyfile(self._source.root / shipped, target)
        elif kind:
            target.write_bytes(self._sidecar.fetch("/stand-in", StandIn(kind=kind, suffix=path.suffix.lower())))
            self.stand_ins[value] = target
        return True

    @contextmanager
    def resized(self, values: Iterable[str], size: tuple[int, int], seconds: int) -> Iterator[None]:
        """Within the block, give the stand-ins that these widget values name another size or length."""
        usual = {file: file.read_bytes() for value in values if (file := self.stand_ins[value]).is_file()}
        try:
            for file in usual:
                wanted = StandIn(
                    kind=_KINDS[file.suffix.lower()], suffix=file.suffix.lower(), size=size, seconds=seconds
                )
                file.write_bytes(self._sidecar.fetch("/stand-in", wanted))
            yield
        finally:
            for file, content in usual.items():
                file.write_bytes(content)

    def _shipped(self, path: PurePosixPath, workflow_file: str) -> str | None:
        """Return the pack's file that has this name, in which `*` is any text. Prefer one in the workflow's folder."""
        name, source = path.name.rpartition("\\")[2].casefold(), self._source
        pattern = "*".join(map(glob.escape, name.split("*")))
        named = [file for file in source.files if fnmatchcase(PurePosixPath(file).name.casefold(), pattern)]
        real = [file for file in named if not _is_lfs_pointer(source.root / file)]
        return max(real, key=lambda file: file.startswith(workflow_file.rpartition("/")[0]), default=None)


def _is_lfs_pointer(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(23) == b"version https://git-lfs"
