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
from comfy_test.host.images.spec import KnownImages
from comfy_test.model.base import Data
from comfy_test.model.stored import refuse_later

LEDGER = "sweep.jsonl"
SCHEMA = 2
"""In format 1 the runs lie beside the sweep's folder. Since format 2 they are inside it."""


class Asked(Data):
    """The ledger's line with a sweep's packs and settings. It is written first, and again at each --resume."""

    type: Literal["asked"] = "asked"
    schema_version: int = Field(default=SCHEMA, alias="schema")
    timestamp: str
    settings: dict[str, Any]
    packs: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    name: str | None = None
    """The value of --name."""


class Placed(Data):
    """The ledger's line that says in which folder a pack's lanes run."""

    type: Literal["placed"] = "placed"
    pack: str
    folder: str
    """The run's folder, relative to `Ledger.runs_folder`."""
    lanes: tuple[str, ...]
    content_hash: str | None = None
    """The hash of the pack's files, or None if the pack could not be opened."""
    exact: str | None = None
    """The pack at its commit or version, as a line of --packs-from."""


class Pinned(Data):
    """The ledger's line with the commit or release that a name such as `latest` meant when it was first needed."""

    type: Literal["pinned"] = "pinned"
    ref: str
    commit: str


class Tried(Data):
    """The ledger's line with what the trial of some images found."""

    type: Literal["tried"] = "tried"
    key: str
    """The hash of what the images were asked to have."""
    known: KnownImages | None = None
    notes: tuple[str, ...] = ()


class Stopped(Data):
    """The ledger's line that says why the sweep gave up. It holds until the sweep is resumed."""

    type: Literal["stopped"] = "stopped"
    reason: str


Line = Asked | Placed | Pinned | Tried | Stopped
_LINES: TypeAdapter[Line] = TypeAdapter(Annotated[Line, Field(discriminator="type")])


class Ledger:
    """A sweep's sweep.jsonl, which is read on opening and can be appended to from several threads."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._file = folder, folder / LEDGER
        self.asked: list[Asked] = []
        self.placed: dict[str, Placed] = {}
        self.commits: dict[str, str] = {}
        self.replaced: list[Placed] = []
        """The earlier places of the packs that were placed again."""
        self.images: dict[str, KnownImages] = {}
        self.notes: list[str] = []
        self.stopped: str | None = None
        self._whole_bytes = 0
        self._writing = threading.Lock()
        if self._file.exists():
            self._read()

    def add(self, line: Line) -> None:
        """Append a line to the file, and apply it to the state in memory."""
        with self._writing, self._file.open("ab") as file:
            file.truncate(self._whole_bytes)  # This drops a last line that a killed process left incomplete.
            self._whole_bytes += file.write(line.model_dump_json().encode() + b"\n")
            self._take(line)

    @property
    def schema(self) -> int:
        """The format in which the sweep began, which it keeps when it is resumed."""
        return self.asked[0].schema_version if self.asked else SCHEMA

    @property
    def runs_folder(self) -> Path:
        """The folder in which each pack has its run."""
        return self.folder if self.schema > 1 else self.folder.parent

    def folder_of(self, placed: Placed) -> Path:
        """Return the folder that has a pack's lanes."""
        return self.runs_folder / placed.folder

    def lanes_of(self, key: str) -> dict[str, Path]:
        """Return the folders of a pack's lanes by name. A pack that the sweep has not reached has none."""
        placed = self.placed.get(key)
        return {lane: self.folder_of(placed) / lane for lane in placed.lanes} if placed else {}

    def _read(self) -> None:
        with self._file.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    return
                try:
                    if number == 1:
                        refuse_later(str(self._file), json.loads(line)["schema"], SCHEMA)
                    self._take(_LINES.validate_json(line))
                except (ValidationError, ValueError, LookupError, TypeError):
                    raise ConfigError(f"{self._file}, line {number}, is not a valid record of a sweep.") from None
                self._whole_bytes += len(line)

    def _take(self, line: Line) -> None:
        if isinstance(line, Asked):
            self.asked[1:] = [line]  # Only the first and the latest of these lines are kept.
            self.stopped = None
            if not isinstance(line.settings.get("--lane"), list):
                raise ValueError(line.settings)
        elif isinstance(line, Stopped):
            self.stopped = line.reason
        elif isinstance(line, Tried):
            self.images |= {line.key: line.known} if line.known else {}
            self.notes += (note for note in line.notes if note not in self.notes)
        elif isinstance(line, Pinned):
            self.commits[line.ref] = line.commit
        else:
            # --resume empties an unfinished lane's folder, so that folder must be inside this logs folder.
            parts = (*line.folder.split("/"), *line.lanes)
            if len(parts) != 2 + len(line.lanes) or any(not p.strip(".") or os.path.basename(p) != p for p in parts):  # noqa: PTH119
                raise ValueError(line.folder)
            self.replaced += [self.placed[line.pack]] if line.pack in self.placed else []
            self.placed[line.pack] = line
