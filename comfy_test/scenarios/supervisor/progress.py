"""Reports a run's progress, in progress.json and as lines for the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from comfy_test.scenarios.model.run import Attempt, Record
from comfy_test.scenarios.plan import to_redo
from comfy_test.scenarios.store.runs import RunFolder

Listener = Callable[[str | Attempt], None]
_MOST_NOTES = 50


class ProgressWriter:
    """Saves a run's progress and finished attempts, and passes them to a listener."""

    def __init__(self, folder: RunFolder, listener: Listener) -> None:
        self.folder, self.attempts, self._listener = folder, folder.attempts(), listener
        self.progress = earlier = folder.progress()
        self._redoable = len(to_redo(self.attempts.values()))
        self._counts = Counter(attempt.status for attempt in self.attempts.values())
        fresh = {"doing": "", "attempt": None, "reason": None, "pack_error": None, "container": None}
        self.show(state="starting", sitting=earlier.sitting + 1, lane_failed=False, **fresh, **self._figures())

    def show(self, **changes: object) -> None:
        """Change fields of the progress, and save it if it changed."""
        if (progress := self.progress.model_copy(update=changes)) != self.progress:
            self.progress = progress
            self.folder.save_progress(progress)

    def say(self, doing: str, **changes: object) -> None:
        """Save what the run is doing now, and pass it to the listener if it is new."""
        if doing != self.progress.doing:
            self._listener(doing)
        self.show(doing=doing, **changes)

    def note(self, text: str) -> None:
        """Add a note for the user, and pass it to the listener."""
        self._listener(text)
        self.show(notes=(*self.progress.notes, text)[-_MOST_NOTES:])

    def fault(self, reason: str) -> None:
        """Add a reason why the run could not continue."""
        self.show(reason=" ".join(filter(None, [self.progress.reason, reason])))

    def pack_error(self, error: str | None) -> None:
        """Record the error of an edit that doesn't load, or clear it with None."""
        if error != self.progress.pack_error and error:
            self._listener(f"The edited pack doesn't load, so the run uses its last good version. {error}")
        self.show(pack_error=error)

    def add(self, record: Record) -> None:
        """Store a finished attempt, update the counts, and pass the attempt to the listener."""
        attempt = record.attempt
        self.folder.add(record)
        if earlier := self.attempts.get(attempt.key):
            self._counts[earlier.status] -= 1
        self._counts[attempt.status] += 1
        self.attempts[attempt.key] = attempt
        if earlier or attempt.redoable or attempt.lacked:
            self._redoable = len(to_redo(self.attempts.values()))
        self.show(attempt=None, **self._figures())
        self._listener(attempt)

    def stop_if_asked(self) -> None:
        """Raise KeyboardInterrupt if the user has asked the run to stop."""
        if self.folder.wish() == "stop":
            raise KeyboardInterrupt

    def _figures(self) -> dict[str, object]:
        return {"counts": dict(+self._counts), "redoable": self._redoable}
