"""Runs one session of a run on its site, from taking the library to restoring it. A resume or redo is a new session."""

from __future__ import annotations

import shutil
import time
from collections import deque
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from typing import IO, Any

from comfy_test.errors import BrokenError, TestError
from comfy_test.host.io.signals import uninterrupted
from comfy_test.scenarios.model.pack import FAKE_MODEL
from comfy_test.scenarios.model.protocol import Reply, RunState, Verb
from comfy_test.scenarios.model.run import Record
from comfy_test.scenarios.plan import Slot, left_of, with_needs
from comfy_test.scenarios.store.sites import SiteFolder, wait_for
from comfy_test.scenarios.supervisor.attempt import UNRECORDED_TAKE, changes_library, run_take, with_site_down
from comfy_test.scenarios.supervisor.pack_versions import Versions, plan_of
from comfy_test.scenarios.supervisor.progress import ProgressWriter
from comfy_test.scenarios.supervisor.workers import WorkerLocation

_POLL_SECONDS = 0.1
_OUTAGE_SECONDS = 600
_UNINTERRUPTIBLE_CALLS = ("take", "guard", "unguard", "teardown")


class RunSession:
    """One session of a run: it takes the library, runs setup, the attempts and teardown, and restores the library."""

    def __init__(
        self,
        progress_writer: ProgressWriter,
        site: SiteFolder,
        place: WorkerLocation,
        run_state: RunState,
        redo: Collection[str],
        log: IO[bytes],
    ) -> None:
        self._progress_writer, self._site, self._place, self._run_state = progress_writer, site, place, run_state
        self._versions = Versions(progress_writer.folder, place, log, progress_writer.pack_error)
        self._redo = set(redo) if redo else None
        produced = {each.test: each.item for each in progress_writer.attempts.values() if each.item is not None}
        self._items: dict[str, Any] = produced | self._versions.run.remade
        """Each test's item, or None if the item is not in the library that the run has now."""
        self._remade: set[str] = set()
        self._plan: dict[str, list[Slot]] = {}
        self._left: deque[Slot] = deque()
        self._set_up = False
        self._library_released = False
        """Whether the live library may be the user's, because the run was paused."""

    def run(self) -> None:
        """Run the session. Ctrl-C and a stop request raise KeyboardInterrupt, after the library is restored."""
        with closing(self._versions), ExitStack() as stack:
            self._lock_library()
            stack.callback(self._site.library_lock.release)
            self._versions.refresh()
            self._replan()
            lasting = stack.enter_context(ExitStack())
            stack.callback(self._leave)
            if self._left:
                self._call("check")
                self._start_fake_model(lasting)
                self._take_library()
                self._run_setup()
            if self._redo and any(changes_library(each.tags) for each in self._progress_writer.attempts.values()):
                self._lose_items()
            while self._left:
                self._next()

    def _next(self) -> None:
        if self._progress_writer.folder.wish() == "pause":
            self._pause()
        self._progress_writer.stop_if_asked()
        if self._versions.refresh():
            self._progress_writer.note("The pack was edited, and the run goes on with the new version.")
            self._replan()
            return
        slot, earlier = self._left[0], self._progress_writer.attempts.get(self._left[0].key)
        self._remake_items_for(slot)
        self._progress_writer.show(state="running", attempt=slot.key, doing=_heading(slot))
        record = self._run_take(slot, earlier.take + 1 if earlier else 1)
        went_wrong = bool(record.attempt.statuses & {"failed", "broken"})
        is_down = went_wrong and not self._call("answers")
        with uninterrupted():
            self._progress_writer.add(with_site_down(record, self._outage) if is_down else record)
            self._left.popleft()
            if self._redo:
                self._redo.discard(slot.key)
        if is_down and self._left:
            self._wait_for_site()

    @property
    def _outage(self) -> str:
        return (
            "The lane's ComfyUI doesn't answer."
            if self._place.in_lane
            else f"{self._run_state.address} doesn't answer."
        )

    def _wait_for_site(self) -> None:
        """Wait until the site answers again, and repeat setup. In a lane, stop at once: nobody can restart it."""
        deadline = time.monotonic() + (0 if self._place.in_lane else _OUTAGE_SECONDS)
        while not self._call("answers"):
            if time.monotonic() >= deadline:
                raise BrokenError(f"{self._outage} The run stopped before its next attempt.")
            self._progress_writer.say(f"{self._outage} The run goes on when it is back.", state="waiting")
            time.sleep(1)
        self._run_setup()

    def _lose_items(self, but: str | None = None) -> None:
        """Mark the tests' items as lost, so that each is made again before a test that needs it."""
        self._items = {test: item if test == but else None for test, item in self._items.items()}
        self._remade = set()
        self._versions.change(remade=dict(self._items))

    def _run_take(self, slot: Slot, take: int) -> Record:
        items = self._items
        if may_remove_items := changes_library(slot.test.tags) and take != UNRECORDED_TAKE:
            self._lose_items(but=slot.test.id)
        record = run_take(slot, take, items, self._progress_writer.folder, self._place, self._call)
        # What a test leaves when it produces its own item is meant for the tests that follow.
        is_meant = record.attempt.item is not None and slot.number == slot.of
        if may_remove_items and (is_meant or record.attempt.lacked):
            self._items = items
            self._versions.change(remade=dict(items))
        if (item := record.attempt.item) is not None:
            self._items[slot.test.id] = item
            if slot.test.id in (remade := self._versions.run.remade):
                self._versions.change(remade=remade | {slot.test.id: item})
        return record

    def _remake_items_for(self, slot: Slot) -> None:
        for test in with_needs(self._versions.run.catalogue.tests, slot.test.needs) if slot.test.needs else ():
            if self._items.get(test.id, True) is None and test.id not in self._remade:
                self._progress_writer.say(f"Running {test.id} again, unrecorded: its item may not be in this library")
                self._remade.add(test.id)
                self._run_take(last := self._plan[test.id][-1], UNRECORDED_TAKE)
                shutil.rmtree(self._progress_writer.folder.files_of(last.key, UNRECORDED_TAKE), ignore_errors=True)

    def _replan(self) -> None:
        slots, done = plan_of(self._versions.run), self._progress_writer.attempts
        self._plan = {}
        for slot in slots:
            self._plan.setdefault(slot.test.id, []).append(slot)
        self._left = deque(left_of(slots, done) if self._redo is None else (s for s in slots if s.key in self._redo))
        self._run_state = self._run_state.model_copy(update={"settings": self._versions.run.settings})
        self._progress_writer.show(planned=len({*done, *(slot.key for slot in slots)}))

    def _pause(self) -> None:
        self._library_released = True
        self._site.library_lock.release()
        try:
            self._progress_writer.say("Paused", state="paused")
            while self._progress_writer.folder.wish() == "pause":
                time.sleep(_POLL_SECONDS)
        finally:
            with uninterrupted():
                wait_for(self._site.library_lock, lambda: None)
        self._progress_writer.stop_if_asked()
        self._progress_writer.say("Resuming", state="running")
        self._take_library()

    def _lock_library(self) -> None:
        def waiting() -> None:
            self._progress_writer.stop_if_asked()
            self._progress_writer.say("Waiting for a task on this site", state="waiting")

        wait_for(self._site.library_lock, waiting)
        self._progress_writer.show(state="starting", doing="")

    def _start_fake_model(self, lasting: ExitStack) -> None:
        """Start the fake model in a worker of its own, so that it keeps its address when the pack is edited."""
        if self._versions.run.settings.get(FAKE_MODEL):
            host = lasting.enter_context(closing(self._versions.another(collect=False)))
            self._run_state = self._run_state.model_copy(
                update={"fake_model": host.call("fake_model", self._run_state, self._on_reply)}
            )

    def _take_library(self) -> None:
        with uninterrupted():
            # After a pause a lane is still the same one, and nothing but a task can have changed it.
            if not self._call("take") and not (self._set_up and self._place.in_lane):
                self._lose_items()
            self._library_released = False

    def _run_setup(self) -> None:
        self._set_up = True
        if self._versions.run.catalogue.pack.setup:
            self._progress_writer.say("Setting up")
            self._run_state = RunState.model_validate(self._call("setup"))
            found = self._versions.run.found_fake_model or bool(self._run_state.fake_model)
            self._versions.change(facts=self._run_state.facts, found_fake_model=found)

    def _leave(self) -> None:
        with suppress(KeyboardInterrupt), uninterrupted():
            try:
                self._progress_writer.show(state="ending", attempt=None, doing="Ending")
                self._tear_down()
            finally:
                if not self._place.in_lane:
                    self._release()

    def _tear_down(self) -> None:
        try:
            if self._set_up and self._versions.run.catalogue.pack.teardown:
                if self._library_released:
                    self._take_library()
                self._call("teardown")
        except TestError as error:
            self._progress_writer.note(f"The teardown failed: {error}")

    def _release(self) -> None:
        """Restore the library, and report its notes only afterwards.

        That way neither a closed terminal nor a full logs folder can interrupt the restore.
        """
        replies: list[Reply | None] = []
        try:
            self._versions.worker.call("release", self._run_state, replies.append)
        except TestError as error:
            advice = "Once that is fixed, run the put-back task."
            self._progress_writer.fault(f"Your library could not be put back: {error} {advice}")
        for reply in replies:
            self._on_reply(reply)

    def _call(self, verb: Verb, **arguments: Any) -> Any:
        def on_reply(reply: Reply | None) -> None:
            self._on_reply(reply)
            if verb not in _UNINTERRUPTIBLE_CALLS:
                self._progress_writer.stop_if_asked()

        return self._versions.worker.call(verb, self._run_state, on_reply, **arguments)

    def _on_reply(self, reply: Reply | None) -> None:
        if reply and reply.kind == "note" and not self._place.in_lane:
            self._progress_writer.note(reply.value)
        elif reply and reply.kind == "step" and self._left:
            self._progress_writer.show(doing=f"{_heading(self._left[0])}: {reply.value}")


def _heading(slot: Slot) -> str:
    return f"{slot.test.title} ({slot.number} of {slot.of})"
