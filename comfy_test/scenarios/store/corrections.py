"""Reads and writes a run's corrections.jsonl. Corrections are applied on reading, and change no other file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal, TypeVar

from filelock import FileLock
from pydantic import Field

from comfy_test.model.base import Data
from comfy_test.model.stored import read_stored
from comfy_test.scenarios.model.run import Attempt, Outcome, Run

CORRECTIONS_FILE = "corrections.jsonl"
_O = TypeVar("_O", bound=Outcome)


class Correction(Data):
    """One change that a person made to a run's record."""

    schema_version: int = Field(default=1, alias="schema")
    kind: Literal["exclude", "include", "relabel", "overrule"]
    value: str = ""
    """The new label, or the new verdict."""
    earlier: str = ""
    attempt: str | None = None
    child: str | None = None
    take: int | None = None
    """The take of the attempt that was overruled. The correction does not apply to a later take."""
    note: str = ""
    saved: str = Field(default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds"))

    def __str__(self) -> str:
        subject = " › ".join(filter(None, [self.attempt, self.child]))
        text = {
            "exclude": "Excluded from the figures.",
            "include": "Included again.",
            "relabel": f"Relabelled from '{self.earlier}' to '{self.value}'.",
            "overrule": f"{subject} overruled from {self.earlier} to {self.value}.",
        }
        return f"{text[self.kind]} {self.note}".strip()


class Corrections:
    """The corrections of one run, oldest first. If several change the same thing, the last one counts."""

    def __init__(self, every: Sequence[Correction]) -> None:
        self.every = every
        switches = [each.kind for each in every if each.kind in ("exclude", "include")]
        self.excluded = switches[-1:] == ["exclude"]
        self._label = next((each.value for each in reversed(every) if each.kind == "relabel"), None)
        self._verdicts = {(each.attempt, each.take, each.child): each for each in every if each.kind == "overrule"}

    def run(self, run: Run) -> Run:
        """Return the run with its corrected label."""
        if self._label is None or run.is_fake:
            return run
        settings = run.settings | {run.catalogue.pack.label: self._label}
        return run.model_copy(update={"label": self._label, "settings": settings})

    def attempts(self, attempts: Mapping[str, Attempt]) -> dict[str, Attempt]:
        """Return the attempts with their corrected verdicts."""
        keys = {key for key, _, _ in self._verdicts}
        return {key: self._attempt(each) if key in keys else each for key, each in attempts.items()}

    def _attempt(self, attempt: Attempt) -> Attempt:
        children = tuple(self._overruled(each, attempt, each.name) for each in attempt.children)
        return self._overruled(attempt, attempt, None).model_copy(update={"children": children})

    def _overruled(self, outcome: _O, attempt: Attempt, child: str | None) -> _O:
        change = self._verdicts.get((attempt.key, attempt.take, child))
        if change is None or change.value == outcome.status:
            return outcome
        reason = f"Overruled from {outcome.status}: {change.note}"
        return outcome.model_copy(update={"status": change.value, "overruled_from": outcome.status, "reason": reason})


def read_corrections(run_folder: Path) -> Corrections:
    """Return a run's corrections. An incomplete last line, which a killed process may leave, is ignored."""
    file = run_folder / CORRECTIONS_FILE
    lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
    return Corrections([read_stored(Correction, line, f"A line of {file}") for line in lines if line.strip()])


def add_correction(run_folder: Path, correction: Correction) -> None:
    """Append a correction to a run's file, and flush it to disk."""
    file = run_folder / CORRECTIONS_FILE
    with FileLock(file.with_suffix(".lock")), file.open("ab") as stream:
        stream.truncate(file.read_bytes().rfind(b"\n") + 1)
        stream.write(correction.model_dump_json().encode() + b"\n")
        stream.flush()
        os.fsync(stream.fileno())
