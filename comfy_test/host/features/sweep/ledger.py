"""sweep.jsonl: what a sweep was asked, and where each pack's run lies. Lines are only added, so a kill loses none."""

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
    """The first line, and again at each --resume."""

    type: Literal["asked"] = "asked"
    schema_version: int = Field(default=SCHEMA, alias="schema")
    timestamp: str
    settings: dict[str, Any]
    packs: tuple[str, ...]
    left_out: tuple[str, ...] = ()


class Placed(Data):
    type: Literal["placed"] = "placed"
    pack: str
    folder: str
    """The run's, from the logs folder."""
    lanes: tuple[str, ...]
    content_hash: str | None = None
    """None if the pack could not be had."""


class Pinned(Data):
    """The commit that a name of ComfyUI's meant, or the release that `latest` did, when the sweep first needed it."""

    type: Literal["pinned"] = "pinned"
    ref: str
    commit: str


_Line = Annotated[Asked | Placed | Pinned, Field(discriminator="type")]


class Ledger:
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
        with self._writing, self._file.open("ab") as file:
            file.truncate(self._whole_bytes)  # A last line that a kill cut short.
            self._whole_bytes += file.write(line.model_dump_json().encode() + b"\n")
            self._take(line)

    def folder_of(self, placed: Placed) -> Path:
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
                    raise ConfigError(f"{self._file}, line {number}, is not a sweep's.") from None
                self._whole_bytes += len(line)

    def _take(self, line: Asked | Placed | Pinned) -> None:
        if isinstance(line, Asked):
            self.asked[1:] = [line]  # The first, and the latest.
        elif isinstance(line, Pinned):
            self.commits[line.ref] = line.commit
        else:
            # --resume empties an unfinished lane's folder, so it must be one of this logs folder's.
            parts = (*line.folder.split("/"), *line.lanes)
            if len(parts) != 2 + len(line.lanes) or any(not p.strip(".") or os.path.basename(p) != p for p in parts):  # noqa: PTH119
                raise ValueError(line.folder)
            self.placed[line.pack] = line
