"""The life cycle of one job on one executor: start, deliver, follow, collect and remove."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Executor, Pod
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.signals import uninterrupted
from comfy_test.host.lane.delivery import INBOX, for_sidecar
from comfy_test.host.lane.follow import describe_end, follow
from comfy_test.host.output.collect import received, unpack
from comfy_test.model.event import LaneEntry, LevelEnded, LevelsEnded, NetworkAsked
from comfy_test.model.finding import listed
from comfy_test.model.job import Job
from comfy_test.model.signing import signed, verified

_MARGIN_SECONDS = 300
_ANSWER_BYTES = 2**20
_BYTES_BESIDES_THE_LOG = 128 * 2**20


@contextmanager
def started(executor: Executor, pod: Pod) -> Iterator[None]:
    """Start a pod, and remove it after the block. A signal interrupts neither step."""
    try:
        with uninterrupted():
            executor.start(pod)
        yield
    finally:
        with uninterrupted():
            executor.stop()


def run_job(executor: Executor, job: Job, inbox: Iterable[Member], journal: Journal, folder: Path) -> None:
    """Deliver a job to a started lane, follow its events, and collect its files."""
    follow_job(executor, job, deliver(executor, job, inbox, journal), journal, folder)


def deliver(executor: Executor, job: Job, inbox: Iterable[Member], journal: Journal) -> float:
    """Send the job to the lane and its sidecar. Return when the runner got it, on the journal's clock."""
    with archive_of(inbox) as archive:
        executor.put("lane", INBOX, archive)
    began = journal.now()
    if job.sidecar:
        with archive_of(for_sidecar(job.sidecar)) as archive:
            executor.put("sidecar", INBOX, archive)
    return began


def follow_job(executor: Executor, job: Job, began: float, journal: Journal, folder: Path) -> None:
    """Follow a delivered job from the runner's first event to its last, and then collect its files."""
    consume_events(entries_of(executor, job), executor, job, began, journal, folder)


def entries_of(executor: Executor, job: Job) -> Iterator[LaneEntry]:
    """Return an iterator over the lane's events. Under --watch, it continues from one job to the next."""
    limits = job.limits
    longest_wait = max(limits.workflow_seconds, limits.install_seconds, limits.hook_seconds, limits.browser_seconds)
    silence = max(longest_wait, limits.boot_seconds, limits.constructors_seconds) + _MARGIN_SECONDS
    most_bytes = limits.log_bytes + _BYTES_BESIDES_THE_LOG
    return follow(executor, job.places.events, job.signing_key, silence, job.watched, most_bytes)


def consume_events(
    entries: Iterator[LaneEntry], executor: Executor, job: Job, began: float, journal: Journal, folder: Path
) -> None:
    """Write one job's events to the journal, answer its network requests, and collect its files."""
    try:
        for entry in entries:
            if journal.now() - began > job.limits.run_seconds:
                raise BrokenError(f"The lane has run for over {job.limits.run_seconds} s. Raise --limit run.")
            # The runner's clock starts a moment after delivery. Its times are kept, so that they match the video.
            if entry.n == 0:
                began = max(began, min(began + 2, journal.now() - entry.t))
            journal.emit(entry.event, began + entry.t)
            if job.sidecar and isinstance(entry.event, LevelEnded) and entry.event.outcome == "broken":
                _log_sidecars_end(executor, journal)
            if isinstance(entry.event, NetworkAsked):
                _answer(executor, job, entry.event)
            if isinstance(entry.event, LevelsEnded):
                break
    except BaseException:
        with suppress(BrokenError):  # The error that stopped the run is the one to report.
            _collect(executor, job, journal, folder)
        raise
    _collect(executor, job, journal, folder)


def keep_workspace(executor: Executor, job: Job, into: Path, journal: Journal) -> None:
    """Copy ComfyUI's folder to the host as the run left it, with the installed pack and its outputs."""
    with received(executor.get("lane", job.places.comfyui), job.limits.output_bytes) as archive:
        unpack(archive, into, allowed=lambda path: "__pycache__" not in path)
    journal.step(f"The workspace is kept in {into}")


def _answer(executor: Executor, job: Job, asked: NetworkAsked) -> None:
    file = PurePosixPath(job.places.answers, str(asked.number))
    with suppress(FileNotFoundError), received(executor.get("lane", str(file)), _ANSWER_BYTES) as earlier:
        member = earlier.next()
        content = member and member.isreg() and earlier.extractfile(member)
        if content and verified(f"{job.signing_key}/{file.name}", content.read()) is not None:
            return  # A resumed lane repeats its earlier requests, which have been answered.
        raise BrokenError(f"The lane's file {file} was not written by the host.")
    if job.offline and not asked.cut:  # The runner itself never asks for the network in an offline job.
        raise BrokenError("The lane asked for the network back, which --network none forbids.")
    why_not = executor.cut_network() if asked.cut else executor.restore_network()
    answer = signed(f"{job.signing_key}/{file.name}", (why_not or "").encode())
    with archive_of([Member(str(file.relative_to(INBOX)), answer)]) as archive:
        executor.put("lane", INBOX, archive)


def _collect(executor: Executor, job: Job, journal: Journal, folder: Path) -> None:
    limits = job.limits
    with suppress(FileNotFoundError), received(executor.get("lane", job.places.output), limits.output_bytes) as archive:
        if refused := unpack(archive, folder, most_files=limits.output_files, landed=journal.mask_file):
            journal.note(
                "files-left-out",
                f"Not collected from the lane: {listed(refused)}.",
                "Only plain files come out, and none under a name that comfy-test itself writes.",
            )


def _log_sidecars_end(executor: Executor, journal: Journal) -> None:
    if not (state := executor.state("sidecar")).running:
        for line in [*state.last_output.splitlines(), describe_end("browser", state)]:
            journal.log(line)
