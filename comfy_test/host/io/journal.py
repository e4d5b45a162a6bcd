"""The file events.jsonl, in which the host's and the lane's events are numbered, masked and written as they arrive."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TextIO, runtime_checkable

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from comfy_test.errors import ConfigError
from comfy_test.host.io import masking
from comfy_test.model.codes import Code
from comfy_test.model.event import SCHEMA, Entry, Event, Found, Log, SecretsFound, Source, Step, StepKind
from comfy_test.model.finding import finding
from comfy_test.model.secrets import MASK, pattern_of
from comfy_test.model.stored import refuse_later

Listener = Callable[[Entry], None]

_FREE_TEXT = frozenset(
    {
        "text",
        "message",
        "hint",
        "detail",
        "reason",
        "error",
        "url",
        "config_text",
        "not_reproduced",
        "env",
        "config",
        "config_env",
    }
)


class Estimate(NamedTuple):
    """The seconds that the step which has just begun is expected to take, and those of the steps after it."""

    step: float
    later: float

    def left(self, spent: float) -> float:
        """Return the seconds left after `spent` seconds of the step. A step that overruns stretches the estimate."""
        return (self.step + self.later) * max(1, spent / (0.9 * self.step)) - spent


@runtime_checkable
class ProgressListener(Protocol):
    """A listener that also shows the time left."""

    def show_estimate(self, estimate: Estimate | None) -> None:
        """Show a new estimate. None means that the long task has ended."""


class Journal:
    """The writer of a lane's events, which masks secrets and passes each event to its listeners."""

    def __init__(self, file: TextIO, secrets: Iterable[str] = (), listeners: Iterable[Listener] = ()) -> None:
        self._file = file
        self._listeners = list(listeners)
        self._values = set(secrets)
        self._secrets = pattern_of(self._values)
        self._started = time.monotonic()
        self._count = 0
        self._last = 0.0

    def now(self) -> float:
        """Return the seconds since the journal was created."""
        return time.monotonic() - self._started

    def masked(self, text: str) -> str:
        """Return the text with each secret masked."""
        return self._secrets.sub(MASK, text) if self._secrets else text

    def masked_fields(self, document: Any, names: Container[str]) -> Any:
        """Mask secrets under the named free-text keys only, so that a short secret can't damage a name or a hash."""
        return _masked(document, self._secrets, names) if self._secrets else document

    def mask_file(self, file: Path) -> None:
        """Mask the secrets in a file, in place."""
        masking.mask_file(file, self._values)

    def emit(self, event: Event, t: float | None = None) -> None:
        """Mask an event, write it, and pass it to the listeners. `t` is its time, which defaults to now."""
        if isinstance(event, SecretsFound):  # This event only adds secrets to mask, and is never written.
            self._values.update(event.values)
            self._secrets = pattern_of(self._values)
            return
        if self._secrets:
            event = type(event).model_validate(self.masked_fields(event.model_dump(), _FREE_TEXT))
        self._last = max(self._last, self.now() if t is None else t)
        entry = Entry(n=self._count, t=round(self._last, 3), event=event)
        try:
            line = entry.model_dump_json()
        except PydanticSerializationError:  # The event has a path that is not UTF-8.
            line = as_utf8(json.dumps(entry.model_dump(by_alias=True), ensure_ascii=False))
            entry = Entry.model_validate_json(line)
        self._count += 1
        self._file.write(line + "\n")
        self._file.flush()
        for listener in self._listeners:
            listener(entry)

    def step(self, text: str, kind: StepKind | None = None) -> None:
        """Emit the start of a step, which the user sees as progress."""
        self.emit(Step(text=text, kind=kind))

    def show_estimate(self, estimate: Estimate | None) -> None:
        """Pass an estimate to the listeners that show progress. It is not an event, so it is not written."""
        for listener in self._listeners:
            if isinstance(listener, ProgressListener):
                listener.show_estimate(estimate)

    def log(self, text: str, source: Source = "tool") -> None:
        """Emit one log line."""
        self.emit(Log(text=text, source=source))

    def note(self, code: Code, message: str, hint: str) -> None:
        """Emit a finding with the severity `note`."""
        self.emit(Found(finding=finding("note", code, message, hint)))


def as_utf8(text: str) -> str:
    """Replace the bytes of a file's name that are not UTF-8, which Python stores as surrogates."""
    return re.sub("[\ud800-\udfff]", "_", text)


def read_journal(file: Path) -> Iterator[Entry]:
    """Yield the entries of an events.jsonl. A last line that a killed process left incomplete is ignored."""
    with file.open("rb") as lines:
        for number, line in enumerate(lines):
            if not line.endswith(b"\n"):
                return
            try:
                if number == 0:
                    refuse_later(str(file), json.loads(line)["event"]["schema"], SCHEMA)
                yield Entry.model_validate_json(line)
            except (ValidationError, ValueError, LookupError, TypeError):
                raise ConfigError(f"{file}, line {number + 1}, is not an event.") from None


def _masked(value: Any, secrets: re.Pattern[str], names: Container[str], free: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, secrets, names, free or key in names) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_masked(item, secrets, names, free) for item in value]
    return secrets.sub(MASK, value) if free and isinstance(value, str) else value
