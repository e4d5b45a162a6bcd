"""The file sweep.jsonl, which records a sweep's settings and the folder of each pack's run.

Lines are only appended, so a killed process loses none.
"""

from __future__ import annotations

import json
import os
import threading
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from comfy_test.errors import ConfigError
from comfy_test.model.base import Data
from comfy_test.model.stored import refuse_later

LEDGER = "sweep.jsonl"
SCHEMA = 1


class Asked(Data):
    """The ledger's line with a sweep's packs and settings. It is written first, and again at each --resume."""

    type: Literal["asked"] = "asked"
    schema_version: int = Field(default=SCHEMA, alias="schema")
    timestamp: str
    settings: dict[str, Any]
    packs: tuple[str, ...]
    left_out: tuple[str, ...] = ()


class Placed(Data):
    """The ledger's line that says in which folder a pack's lanes run."""

    type: Literal["placed"] = "placed"
    pack: str
    folder: str
    """The run's folder, relative to the logs folder."""
    lanes: tuple[str, ...]
    content_hash: str | None = None
    """The hash of the pack's files, or None if the pack could not be opened."""


class Pinned(Data):
    """The ledger's line with the commit or release that a name such as `latest` meant when it was first needed."""

    type: Literal["pinned"] = "pinned"
    ref: str
    commit: str


_Line = Annotated[Asked | Placed | Pinned, Field(discriminator="type")]


class Ledger:
    """A sweep's sweep.jsonl, which is read on opening and can be appended to from several threads."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._file = folder, folder / LEDGER
        self.asked: list[Asked] = []
        self.placed: dict[str, Placed] = {}
        self.commits: dict[str, str] = {}
        self._whole_bytes = 0
        self._writing = threading.Lock()
        if self._file.exists():
            self._read()

    def add(self, line: Asked | Placed | Pinned) -> None:
        """Append a line to the file, and apply it to the state in memory."""
        with self._writing, self._file.open("ab") as file:
            file.truncate(self._whole_bytes)  # This drops a last line that a killed process left incomplete.
            self._whole_bytes += file.write(line.model_dump_json().encode() + b"\n")
            self._take(line)

    def folder_of(self, placed: Placed) -> Path:
        """Return the folder that has a pack's lanes."""
        return self.folder.parent / placed.folder

    def _read(self) -> None:
        lines: TypeAdapter[Asked | Placed | Pinned] = TypeAdapter(_Line)
        with self._file.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    return
                try:
                    if number == 1:
                        refuse_later(str(self._file), json.loads(line)["schema"], SCHEMA)
                    self._take(lines.validate_json(line))
                except (ValidationError, ValueError, LookupError, TypeError):
                    raise ConfigError(f"{self._file}, line {number}, is not a valid record of a sweep.") from None
                self._whole_bytes += len(line)

    def _take(self, line: Asked | Placed | Pinned) -> None:
        if isinstance(line, Asked):
            self.asked[1:] = [line]  # Only the first and the latest of these lines are kept.
        elif isinstance(line, Pinned):
            self.commits[line.ref] = line.commit
        else:
            # --resume empties an unfinished lane's folder, so that folder must be inside this logs folder.
            parts = (*line.folder.split("/"), *line.lanes)
            if len(parts) != 2 + len(line.lanes) or any(not p.strip(".") or os.path.basename(p) != p for p in parts):  # noqa: PTH119
                raise ValueError(line.folder)
            self.placed[line.pack] = line
