"""The steps of a search: confirm the bad end, confirm the good end, and then halve the range."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from comfy_test.errors import BrokenError
from comfy_test.host.features.bisect.faults import (
    BisectResult,
    BisectStep,
    Ending,
    Fault,
    faults_in,
    only_fault,
    up_to_fault,
    verdict_on,
)
from comfy_test.host.features.bisect.history import Commit, History, read_history
from comfy_test.host.features.bisect.output import step_line
from comfy_test.host.features.bisect.search import SearchState, Verdict, search_state
from comfy_test.host.features.bisect.trials import CommitRun, CommitRunner, RunCommit, subject_of
from comfy_test.host.images.temporary import TemporaryImages
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Listener
from comfy_test.host.io.signals import interruptible
from comfy_test.host.request import Request
from comfy_test.model.finding import counted

_SAME_PACKAGES = (
    " Both have one requirements.txt, so they got the same packages. If --good passes in `docker run`, a package's "
    "release is the cause, and `comfy-test diff` of the two runs shows which."
)


class BisectProgress(Protocol):
    """The receiver of a search's progress."""

    def say(self, line: str, verdict: str = "") -> None:
        """Show one line, which begins with `verdict` if that is given."""

    def trying(self, commit: Commit) -> None:
        """Record that the run of `commit` is starting."""


def bisect(
    request: Request, good: str, bad: str, progress: BisectProgress, listeners: Sequence[Listener] = ()
) -> BisectResult:
    """Search for the first commit between `good` and `bad` on which the pack fails.

    A problem before the first lane raises an error. A later problem is reported in the result.
    """
    git = Git(request.sources)
    with interruptible(), scratch_folder() as scratch:
        subject = subject_of(request, scratch)
        history = read_history(request.sources, good, bad, git, progress.say)
        images = TemporaryImages(request.sources, git)
        try:
            return Bisection(
                history, subject.request, CommitRunner(subject, history, images, listeners), progress
            ).run()
        finally:
            _remove(images, progress)


class _WrongEndError(Exception):
    """The commit of --good does not pass, or the commit of --bad does not fail."""


class Bisection:
    """One search through a range of commits, with the verdicts so far."""

    def __init__(self, history: History, request: Request, attempt: RunCommit, progress: BisectProgress) -> None:
        self._history, self._request, self._attempt, self._progress = history, request, attempt, progress
        self._fault: Fault | None = None
        self._steps: list[BisectStep] = []
        self._verdicts: dict[str, Verdict] = {}

    def run(self) -> BisectResult:
        """Confirm both ends, test commits until none is left to try, and return the result."""
        history, good, bad = self._history, self._history.good.sha[:8], self._history.bad.sha[:8]
        self._progress.say(f"Searching {counted(len(history.between), 'commit')} of ComfyUI, after {good} up to {bad}")
        try:
            fault = self._confirm_bad()
            self._confirm_good(history.good, fault, f"--good ({good})")
            for fork in history.forks:
                self._confirm_good(fork, fault, f"{fork.sha[:8]}, where --good and --bad parted,")
            while commit := self._state.to_try:
                self._record(_judged(commit, self._try(commit, self._request), fault))
        except _WrongEndError as error:
            return self._outcome("wrong-ends", str(error))
        except BrokenError as error:
            return self._outcome("broken", str(error))
        except KeyboardInterrupt:
            return self._outcome("interrupted")
        return self._outcome("found" if len(self._state.suspects) == 1 else "undecided")

    def _confirm_bad(self) -> Fault:
        """Test the bad commit, and return its fault. It runs first and in full, to learn what the others must run."""
        commit = self._history.bad
        commit_run = self._try(commit, self._request)
        results = commit_run.run.results
        fault = None if commit_run.unusable else next(iter(faults_in(results)), None)
        step = _judged(commit, commit_run, fault)
        self._record(step, "--bad")
        if fault is None:
            ran = ", ".join(results.provenance.levels)
            saw = f"can't be tested. {step.detail}" if commit_run.unusable else f"passes. The levels that ran: {ran}"
            raise _WrongEndError(f"--bad ({commit.sha[:8]}) {saw}")
        self._fault = fault
        self._progress.say(f"Looking for {fault}")
        self._request, least = up_to_fault(self._request, results, fault), only_fault(self._request, results, fault)
        if least != self._request:
            again = _judged(commit, self._try(commit, least), fault)
            self._record(again, "--bad, running less")
            if again.verdict == "bad":
                self._request = least
            else:
                self._progress.say("The fault needs what ran before it")
        if levels := self._request.levels:
            only = ", ".join(self._request.filters.only)
            self._progress.say(f"Each commit runs {', '.join(levels)}{f' (workflow {only})' if only else ''}")
        return fault

    def _confirm_good(self, commit: Commit, fault: Fault, name: str) -> None:
        step = _judged(commit, self._try(commit, self._request), fault)
        self._record(step, "--good" if commit is self._history.good else "where the two parted")
        if step.verdict == "skip":
            raise _WrongEndError(f"{name} can't be tested. {step.detail}")
        if step.verdict == "bad":
            alike = commit.requirements == self._history.bad.requirements
            advice = _SAME_PACKAGES if alike else ""
            raise _WrongEndError(f"{name} fails, in the same way as --bad. Name an earlier one.{advice}")
        if step.run.results.verdict != "passed":
            raise _WrongEndError(f"{name} fails, in another way than --bad: {step.detail}")

    def _try(self, commit: Commit, request: Request) -> CommitRun:
        self._progress.trying(commit)
        return self._attempt(commit, request)

    def _record(self, step: BisectStep, role: str | None = None) -> None:
        """Store and print a step. A step with a `role` checks an end of the range, and does not narrow the search."""
        self._steps.append(step)
        if step.verdict != "broken" and role is None:
            self._verdicts[step.commit.sha] = step.verdict
        self._progress.say(step_line(step, role or self._state), step.verdict)
        if step.verdict == "broken":
            raise BrokenError(step.detail or "The run was cut short.")

    @property
    def _state(self) -> SearchState:
        return search_state(self._history.between, self._verdicts)

    def _outcome(self, ending: Ending, reason: str | None = None) -> BisectResult:
        suspects = () if ending == "wrong-ends" else self._state.suspects
        return BisectResult(ending, reason, self._history, self._fault, tuple(self._steps), suspects)


def _judged(commit: Commit, commit_run: CommitRun, fault: Fault | None) -> BisectStep:
    results = commit_run.run.results
    if commit_run.unusable:
        return BisectStep(commit, "skip", results.reason, commit_run.run)
    verdict = verdict_on(results, fault) if fault else None if results.reason else "good"
    if verdict is None:
        return BisectStep(commit, "broken", results.reason, commit_run.run)
    others = [] if verdict == "bad" else faults_in(results)
    return BisectStep(commit, verdict, str(others[0]) if others else None, commit_run.run)


def _remove(images: TemporaryImages, progress: BisectProgress) -> None:
    """Remove the temporary images. A second Ctrl-C or an unreachable engine must not lose the search's result."""
    with suppress(KeyboardInterrupt):
        try:
            images.remove()
        except BrokenError as error:
            progress.say(f"The search's images are left. {error} Remove them: docker rmi {' '.join(images.names)}")
