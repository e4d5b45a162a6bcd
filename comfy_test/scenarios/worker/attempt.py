"""The `attempt` fixture, which records what a scenario did, and the rules that decide whether it passed."""

from __future__ import annotations

import json
import shutil
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Locator
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError

from comfy_test.errors import unknown_name
from comfy_test.scenarios.model.pack import BUILT_IN_FLAGS, ChildMetadata, Pack, Scenario
from comfy_test.scenarios.model.protocol import AttemptRequest
from comfy_test.scenarios.model.run import Evidence, File, Outcome, RaisedFlag, Status, Step, Text
from comfy_test.scenarios.store.disk import slug
from comfy_test.scenarios.worker.connection import described, printable
from comfy_test.scenarios.worker.site import Site

_POLL_MS = 100
_LONGEST_DETAIL = 1000


@dataclass
class Recording:
    """Everything that has been recorded for an attempt, or for one child."""

    title: str
    rubric: tuple[str, ...] | None = None
    began: float = field(default_factory=time.monotonic)
    ended: float | None = None
    flags: list[RaisedFlag] = field(default_factory=list)
    timers: dict[str, float] = field(default_factory=dict)
    ai_seconds: float | None = None
    skipped: str | None = None
    evidence: Evidence = field(default_factory=Evidence)

    def add(self, kind: str, entry: object) -> None:
        """Append an entry to the field of the evidence that `kind` names."""
        self.evidence = self.evidence.model_copy(update={kind: (*getattr(self.evidence, kind), entry)})

    def record_error(self, error: BaseException, trace: str) -> None:
        """Record an exception as a skip or as a flag, and keep the first traceback."""
        if isinstance(error, pytest.skip.Exception):
            self.skipped = printable(error.msg or "The test skipped itself.")
        elif flag := flag_for(error):
            self.flags.append(flag)
            self.evidence = self.evidence.model_copy(update={"trace": self.evidence.trace or printable(trace)})

    def outcome(self) -> Outcome:
        """Return the status, times and flags that have been recorded so far."""
        status, reason = verdict_of(self.flags, self.skipped)
        return Outcome(
            title=self.title,
            status=status,
            reason=reason,
            seconds=round((self.ended or time.monotonic()) - self.began, 3),
            ai_seconds=self.ai_seconds and round(self.ai_seconds, 3),
            timers={name: round(seconds, 3) for name, seconds in self.timers.items()},
            flags=tuple(self.flags),
            rubric=self.rubric,
        )


class Attempt:
    """The `attempt` fixture, through which a test records its steps, evidence, flags and times."""

    def __init__(
        self, test: Scenario, request: AttemptRequest, site: Site, pack: Pack, on_step: Callable[[str], None]
    ) -> None:
        self.id, self.prompt, self.number, self.of = test.id, test.prompt, request.number, request.of
        self.is_last = request.number == request.of
        self.recording = self._open = Recording(test.title, test.rubric)
        self.children: dict[str, Recording] = {}
        self.item: Any = None
        self._request, self._site, self._flags, self._on_step = request, site, pack.every_flag, on_step
        self._test, self._criteria = test, pack.rubric
        self._attempt_minutes = pack.attempt_minutes
        self._serial, self._timing_ai = count(1), False

    def step(self, text: str) -> None:
        """Log a step of the test, and show it in the run's live progress."""
        self._open.add("steps", Step(seconds=round(time.monotonic() - self.recording.began, 2), text=printable(text)))
        self._on_step(printable(text))

    def note(self, text: str) -> None:
        """Add a note to the evidence."""
        self._open.add("notes", printable(text))

    def text(self, name: str, text: object) -> None:
        """Save a named text, such as the model's answer, as evidence."""
        self._open.add("texts", Text(name=printable(name), text=printable(text)))

    def screenshot(self, name: str, of: Locator | None = None) -> None:
        """Save a screenshot of the page, or of one element, as evidence."""
        with self._keeping("screenshots", name, ".png") as file:
            file.write_bytes((of or self._site.page).screenshot())

    def attach(self, name: str, content: bytes | str | Path) -> None:
        """Save a file as evidence. A Path is copied; text or bytes become the file's content."""
        suffix = Path(name).suffix or (content.suffix if isinstance(content, Path) else "")
        with self._keeping("files", name, suffix and f".{slug(suffix)}") as file:
            if isinstance(content, Path):
                shutil.copyfile(content, file)
            else:
                file.write_bytes(content if isinstance(content, bytes) else printable(content).encode())

    def flag(self, name: str, detail: object = "") -> None:
        """Raise a flag. The test continues after a finding or a note; a robot flag ends it, or the current child."""
        if name in self._flags:
            self._open.flags.append(RaisedFlag(name=name, kind=self._flags[name].kind, detail=printable(detail)))
        else:
            self._open.flags.append(built_in("undeclared-flag", str(unknown_name("flag", name, self._flags))))
        if self._open.flags[-1].kind == "robot":
            raise AttemptAborted(name)

    def page_threw(self, detail: str) -> None:
        """Raise the `page-error` flag. A pack whose tests cause such errors on purpose may declare it as a note."""
        kind = self._flags["page-error"].kind
        self._open.flags.append(RaisedFlag(name="page-error", kind=kind, detail=printable(detail)))

    @contextmanager
    def timer(self, name: str, ai: bool = True) -> Iterator[None]:
        """Time the block. Times with the same name add up, and also count as AI time unless `ai` is false."""
        recording, began, counts = self._open, time.monotonic(), ai and not self._timing_ai
        self._timing_ai |= counts
        try:
            yield
        finally:
            seconds = time.monotonic() - began
            recording.timers[name] = recording.timers.get(name, 0) + seconds
            if counts:
                recording.ai_seconds, self._timing_ai = (recording.ai_seconds or 0) + seconds, False

    def score_on(self, *criteria: str) -> None:
        """Limit the criteria that this attempt or its current child is scored on. An empty list means no score."""
        if strays := [name for name in criteria if name not in self._criteria]:
            raise unknown_name("criterion", strays[0], self._criteria)
        self._open.rubric = criteria

    @contextmanager
    def child(self, name: str, title: str = "", prompt: str = "") -> Iterator[Attempt]:
        """Record the block as a sub-test with its own result. The test continues however the block ends.

        `name` is the sub-test's id. The title and the prompt default to those of that id in the test's `children`.
        """
        declared = self._test.children.get(name, ChildMetadata())
        names = (printable(name if number == 1 else f"{name} ({number})") for number in count(1))
        name = next(name for name in names if name not in self.children)
        rubric = self._test.rubric if declared.rubric is None else declared.rubric
        recording = self.children[name] = Recording(printable(title or declared.title or name), rubric)
        began = round(recording.began - self.recording.began, 2)
        recording.evidence = Evidence(prompt=printable(prompt or declared.prompt), began=began)
        outer = self._open, self.id, self.prompt
        self._open, self.id = recording, f"{self._test.id}/{name}"
        self.prompt = recording.evidence.prompt or self.prompt
        try:
            yield self
        except (Exception, AttemptAborted, pytest.skip.Exception, pytest.fail.Exception) as error:  # noqa: BLE001
            recording.record_error(error, "".join(traceback.format_exception(error)))
        finally:
            self._open, self.id, self.prompt = outer
            recording.ended = time.monotonic()

    def produce(self, item: Any = True) -> None:
        """Store a JSON value as this test's item, for the tests that need this test."""
        self.item = json.loads(printable(json.dumps(item, ensure_ascii=False, allow_nan=False)))

    def item_of(self, test: str) -> Any:
        """Return the item that a test in this test's `needs` produced."""
        if test not in self._request.items:
            raise LookupError(f"'{test}' is not among this test's `needs`.")
        return self._request.items[test]

    def wait_until_idle(
        self,
        answer: Locator,
        busy: Locator | None = None,
        quiet_seconds: float = 2,
        stall_minutes: float = 5,
        flag: str = "stalled",
        limit_minutes: float | None = None,
    ) -> str:
        """Wait for a streamed answer to end, and return its text.

        The answer has ended when `busy` disappears, or else when the text stops changing for `quiet_seconds`. If it
        stalls for `stall_minutes` or still grows after `limit_minutes`, raise `flag`.
        """
        text, changed, was_busy = "", time.monotonic(), False
        limit, began = limit_minutes or self._attempt_minutes / 2, changed
        while True:
            is_busy = bool(busy and busy.first.is_visible())  # Read first, so the text is at least as new.
            if (now := "\n".join(answer.all_inner_texts())) != text:
                text, changed = now, time.monotonic()
            still = time.monotonic() - changed
            if not is_busy and (was_busy or ((busy or text.strip()) and still >= quiet_seconds)):
                return text
            if still >= stall_minutes * 60:
                if not (is_busy or answer.count()):
                    answer.wait_for(state="attached", timeout=1)  # Nothing to read is the test's fault.
                self.flag(flag, f"No new text for {stall_minutes:g} minutes, after {len(text)} characters.")
                return text
            if changed - began >= limit * 60:
                self.flag(flag, f"The answer was still growing after {limit:g} minutes, at {len(text)} characters.")
                return text
            was_busy = is_busy
            answer.page.wait_for_timeout(_POLL_MS)

    @contextmanager
    def _keeping(self, kind: str, name: str, suffix: str) -> Iterator[Path]:
        path = f"{kind}/{next(self._serial):02}-{slug(name.removesuffix(suffix))}{suffix}"
        (file := Path(self._request.folder, path)).parent.mkdir(parents=True, exist_ok=True)
        yield file
        self._open.add(kind, File(name=printable(name), path=path))


class AttemptAborted(BaseException):
    """Ends a test or a child after a robot flag. Like pytest's outcomes, `except Exception` doesn't catch it."""


def built_in(name: str, detail: str) -> RaisedFlag:
    """Return a raised built-in flag, with its detail cut to the length limit."""
    return RaisedFlag(name=name, kind=BUILT_IN_FLAGS[name].kind, detail=detail[:_LONGEST_DETAIL])


def flag_for(error: BaseException) -> RaisedFlag | None:
    """Return the flag that an exception in a test raises, or None for a skip or a robot flag's own exception."""
    if isinstance(error, AttemptAborted | pytest.skip.Exception):
        return None
    if isinstance(error, pytest.FixtureLookupError):
        return built_in("test-error", f"There is no fixture '{error.argname}'.")
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return built_in("assertion", described(error))
    return built_in("timeout" if isinstance(error, PlaywrightTimeoutError) else "test-error", described(error))


def verdict_of(flags: Sequence[RaisedFlag], skipped: str | None) -> tuple[Status, str | None]:
    """Return the status and the reason that the flags give. A finding counts even if the test broke afterwards."""
    kinds: dict[str, Status] = {"finding": "failed", "robot": "broken"}
    for kind, status in kinds.items():
        if flag := next((flag for flag in flags if flag.kind == kind), None):
            return status, ": ".join([flag.name, *flag.detail.splitlines()[:1]])
    return ("passed", None) if skipped is None else ("skipped", skipped)
