"""Reads and writes scenario runs, and computes their verdicts. Each run is stored in `<logs>/scenarios/<run>/`.

run.json, progress.json       Replaced whole.
attempts.jsonl                A line for each finished take. Only this makes it count; a later line for a key wins.
attempts/<key>/attempt.json   The latest take in full.
attempts/<key>/<take>/        Its files. An earlier take stays, with its attempt.json, unless it was broken.
corrections.jsonl             The corrections that a person made afterwards.
pack/                         A copy of the last version of the pack that loaded.
"""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from comfy_test.errors import ConfigError
from comfy_test.model.stored import read_stored
from comfy_test.scenarios.model.run import Attempt, Progress, Record, Run
from comfy_test.scenarios.store.corrections import CORRECTIONS_FILE, Corrections, read_corrections
from comfy_test.scenarios.store.disk import slug, write_whole

Wish = Literal["pause", "stop"]

_LOCK_CHECK_SECONDS = 0.05
"""This is longer than another reader holds the lock when it checks for a supervisor."""


class RunFolder:
    """The folder of one scenario run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / "supervisor.log"
        self._index = path / "attempts.jsonl"

    @property
    def id(self) -> str:
        """The run's id, which is the name of its folder."""
        return self.path.name

    def run(self) -> Run:
        """Read run.json."""
        file = self.path / "run.json"
        return read_stored(Run, file.read_bytes(), str(file))

    def progress(self) -> Progress:
        """Read the run's progress. The state is `interrupted` if the run has not ended and has no supervisor."""
        seen = self._stored_progress()
        if not seen.live or self.supervised():
            return seen
        seen = self._stored_progress()  # The run may have ended normally since the first read.
        return seen.model_copy(update={"state": "interrupted", "doing": "", "attempt": None}) if seen.live else seen

    def attempts(self) -> dict[str, Attempt]:
        """Return the latest take of each attempt by its key, in the order in which the attempts first ran."""
        return {attempt.key: attempt for attempt in self.takes()}

    def takes(self) -> list[Attempt]:
        """Return every take of every attempt, with the oldest first."""
        lines = self._index.read_bytes().split(b"\n")[:-1] if self._index.exists() else []
        try:
            return TypeAdapter(list[Attempt]).validate_json(b"[" + b",".join(lines) + b"]")
        except ValidationError as error:
            raise ConfigError(f"{self._index} is damaged: {error.errors()[0]['msg']}.") from None

    def corrections(self) -> Corrections:
        """Read what a person has corrected in this run."""
        return read_corrections(self.path)

    def stamp(self) -> int:
        """Return a number that changes whenever the result of `attempts` or of `corrections` changes."""
        return sum(file.stat().st_size for file in (self._index, self.path / CORRECTIONS_FILE) if file.exists())

    def record(self, key: str) -> Record:
        """Read an attempt with all its evidence. Raise ConfigError if the run has no such attempt."""
        file = self.path / "attempts" / key / "attempt.json"
        if Path(key).name != key or not file.is_file():
            raise ConfigError(f"The run {self.id} has no attempt '{key}'.")
        return read_stored(Record, file.read_bytes(), str(file))

    def files_of(self, key: str, take: int) -> Path:
        """Return the folder that holds the files of one take of an attempt."""
        return self.path / "attempts" / key / str(take)

    def save_run(self, run: Run) -> None:
        """Write run.json atomically."""
        write_whole(self.path / "run.json", run.model_dump_json(indent=1).encode())

    def save_progress(self, progress: Progress) -> None:
        """Write progress.json atomically."""
        write_whole(self.path / "progress.json", progress.model_dump_json().encode(), durable=False)

    def add(self, record: Record) -> None:
        """Store a finished take of an attempt, and delete the files of its previous take if that was broken."""
        attempt, earlier = record.attempt, self.files_of(record.attempt.key, record.attempt.take - 1)
        replaced = self.record(attempt.key) if attempt.take > 1 else None
        if (
            replaced
            and replaced.attempt.take < attempt.take
            and not (replaced.attempt.redoable or replaced.attempt.lacked)
        ):
            write_whole(earlier / "attempt.json", replaced.model_dump_json(indent=1).encode())
        write_whole(self.path / "attempts" / attempt.key / "attempt.json", record.model_dump_json(indent=1).encode())
        with self._index.open("ab") as index:
            index.write(attempt.model_dump_json().encode() + b"\n")
            index.flush()
            os.fsync(index.fileno())
        if not (earlier / "attempt.json").exists():
            shutil.rmtree(earlier, ignore_errors=True)

    def wish(self) -> str:
        """Return what the supervisor has been asked to do: `pause`, `stop`, or an empty text."""
        with suppress(FileNotFoundError):
            return (self.path / "wish").read_text("ascii")
        return ""

    def ask(self, wish: Wish | None) -> None:
        """Ask the supervisor to pause or to stop. None withdraws the request."""
        write_whole(self.path / "wish", (wish or "").encode(), durable=False)

    def supervised(self) -> bool:
        """Return whether a supervisor holds the run's lock."""
        try:
            with FileLock(self.path / "supervisor.lock").acquire(_LOCK_CHECK_SECONDS, poll_interval=0.005):
                return False
        except Timeout:
            return True

    @contextmanager
    def supervising(self) -> Iterator[None]:
        """Hold the run's lock as its supervisor. Raise ConfigError if another supervisor holds it."""
        lock = FileLock(self.path / "supervisor.lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise ConfigError(f"The run {self.id} is already in progress. Stop it, or wait for its end.") from None
        try:
            self.ask(None)
            if self._index.exists():  # A kill may have cut the last line short.
                os.truncate(self._index, self._index.read_bytes().rfind(b"\n") + 1)
            yield
        finally:
            lock.release()

    def _stored_progress(self) -> Progress:
        file = self.path / "progress.json"
        return read_stored(Progress, file.read_bytes(), str(file)) if file.exists() else Progress()


def runs_in(logs: Path) -> list[RunFolder]:
    """Return the scenario runs in a logs folder, newest first."""
    files = (logs / "scenarios").glob("*/run.json")
    return sorted((RunFolder(file.parent) for file in files), key=lambda run: run.id, reverse=True)


def run_named(logs: Path, name: str | None) -> RunFolder:
    """Return the run that has this id or folder, or the latest run if `name` is None."""
    if name is None:
        if runs := runs_in(logs):
            return runs[0]
        raise ConfigError(f"There is no scenario run in {logs}. Start one with: comfy-test scenario run PACK")
    for folder in (logs / "scenarios" / name, Path(name).expanduser()):
        if (folder / "run.json").is_file():
            return RunFolder(folder.resolve())
    raise ConfigError(f"'{name}' is not a run in {logs}, nor a run's folder. See: comfy-test scenario list")


def new_run_folder(logs: Path, title: str) -> RunFolder:
    """Create the folder of a new run. Its name is unique across logs folders, as a ledger identifies runs by it."""
    now = datetime.now()
    path = logs / "scenarios" / f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{uuid4().hex[:3]}-{slug(title)}"
    try:
        path.mkdir(0o700, parents=True)
    except OSError as error:
        raise ConfigError(f"The logs folder {logs} can't be written: {error.strerror}. See --logs.") from None
    return RunFolder(path.resolve())


def verdict_of(progress: Progress, attempts: Iterable[Attempt]) -> str:
    """Return a run's verdict: `passed`, `failed`, `broken` or `interrupted`.

    It is `interrupted` if the run has attempts left and no error stopped it. A run that tested nothing has not passed.
    """
    seen = {status for attempt in attempts for status in attempt.statuses}
    if progress.state != "finished" and not progress.reason:
        return "interrupted"
    if "failed" in seen or progress.lane_failed:
        return "failed"
    return "broken" if progress.reason or "broken" in seen or "passed" not in seen else "passed"


def as_json(folder: RunFolder, with_attempts: bool = True) -> dict[str, Any]:
    """Return the document that `--json` prints for a run."""
    corrections, progress = folder.corrections(), folder.progress()
    run, attempts = corrections.run(folder.run()), corrections.attempts(folder.attempts()).values()
    return {
        **run.model_dump(mode="json", exclude={"catalogue", "copy_name"}),
        "pack": run.catalogue.pack.title,
        "verdict": None if progress.live else verdict_of(progress, attempts),
        **progress.model_dump(mode="json", include={"state", "planned", "reason", "pack_error", "notes"}),
        "counts": dict(Counter(attempt.status for attempt in attempts)),
        "excluded": corrections.excluded,
        "corrections": [each.model_dump(mode="json") for each in corrections.every],
        **({"attempts": [attempt.model_dump(mode="json") for attempt in attempts]} if with_attempts else {}),
        "dir": str(folder.path),
    }
