"""A .gitignore, matched as git matches it: a pattern decides the path that it names, not those below that path."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

# pathspec lets `!docs` bring back `docs/a.log` too. It can't once pattern and path end in a mark that no name has.
_END = "\0"
_TRAILING_SPACES = re.compile(r"((?:\\.|[^\\])*?) *")


class IgnoreFile:
    def __init__(self, file: Path) -> None:
        patterns = list(_patterns(file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""))
        self._for_folders = _spec([pattern for pattern, _ in patterns])
        self._for_files = _spec([pattern for pattern, only_folders in patterns if not only_folders])

    def decides(self, path: str, is_folder: bool) -> bool | None:
        """Whether the last pattern that names `path` ignores it. None if none names it."""
        return (self._for_folders if is_folder else self._for_files).check_file(path + _END).include

    def covers(self, file: str) -> bool:
        """Whether a file, or a folder above it, is ignored."""
        folders = (file[: slash.start()] for slash in re.finditer("/", file))
        return any(self.decides(folder, True) for folder in folders) or bool(self.decides(file, False))


def _patterns(text: str) -> Iterator[tuple[str, bool]]:
    """Each marked pattern, and whether it is for folders only. Like git, this passes over a malformed line."""
    for line in text.split("\n"):
        if not (match := _TRAILING_SPACES.fullmatch(line)) or _END in line:
            continue
        body = match[1].removesuffix("/")
        if body.strip("!/") and not body.startswith("#") and not body.endswith("/"):
            pattern = body + ("/*" if body.endswith("/**") else "") + _END
            with suppress(ValueError, re.error):
                _spec([pattern])
                yield pattern, body != match[1]


def _spec(patterns: list[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns, backend="simple")
