"""The install video of a finished lane, in videos/install/. It can't change the verdict."""

from __future__ import annotations

import json
import os
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from comfy_test.errors import BrokenError, TestError, unknown_name
from comfy_test.executors.docker.engine import engine
from comfy_test.host.features.install_video_xterm import printing_journal, screenshots_of, terminal_image
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.signals import interruptible
from comfy_test.host.output.derived import install_row
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.settings.sources import Sources, without_credentials
from comfy_test.model.event import Entry, LevelStarted, RunStarted
from comfy_test.model.result import LevelResult, TestResult
from comfy_test.report.install_video.log import InstallLevelLines, InstallLog, Kind, Line, lines_in
from comfy_test.report.install_video.screen import harmless
from comfy_test.report.install_video.storyboard import Storyboard, storyboard_of

if TYPE_CHECKING:
    from comfy_test.host.features.install_video_live import LiveRecordings

Mode = Literal["terminal", "x11", "off"]
Say = Callable[[str], object]

_VARIABLE = "COMFY_TEST_INSTALL_VIDEO"
_MODES: tuple[Mode, ...] = ("terminal", "x11", "off")
_VIDEO = "videos/install/driver.mp4"
_MOST_DRAFT_LINES = 5000


def install_video_mode() -> Mode:
    """Return how the video of the pack's installation is made, which COMFY_TEST_INSTALL_VIDEO sets."""
    value = os.environ.get(_VARIABLE, "").strip() or "terminal"
    for mode in _MODES:
        if mode == value.lower():
            return mode
    raise unknown_name(f"{_VARIABLE} value", value, _MODES)


class Drafts(ExitStack):
    """An event listener that draws the video of each install while ComfyUI boots, as if the install had passed.

    A draft is used only if its storyboard is that of the finished run. The drafts are kept until this is closed.
    """

    def __init__(self) -> None:
        super().__init__()
        self._folder = self.enter_context(scratch_folder())
        self._pool = self.enter_context(ThreadPoolExecutor(1))
        self._logs: dict[int, tuple[RunStarted, list[Line]]] = {}
        """The log of each thread, as a thread sends the events of one lane at a time."""
        self._drafts: dict[str, tuple[Storyboard, Future[None]]] = {}

    def __call__(self, entry: Entry) -> None:
        """Collect a lane's log, and start its draft when the level `registration` starts."""
        event, thread = entry.event, threading.get_ident()
        if isinstance(event, RunStarted):
            self._logs[thread] = event, []
        if thread not in self._logs or not (row := install_row(entry)):
            return
        start, lines = self._logs[thread]
        lines += lines_in(row)
        if isinstance(event, LevelStarted) and event.level == "install":
            del lines[:-1]
        elif isinstance(event, LevelStarted) and event.level == "registration":
            del self._logs[thread]
            board = storyboard_of(InstallLevelLines(lines), _ending(start, "passed"))
            self._drafts[start.run_id] = board, self._pool.submit(_draw, self._folder / f"{start.run_id}.mp4", board)
        elif len(lines) > _MOST_DRAFT_LINES:
            del self._logs[thread]

    def video_of(self, run_id: str, board: Storyboard) -> Path | None:
        """Wait for a run's draft and return its file, or return None if there is no draft of that storyboard."""
        drafted, drawing = self._drafts.get(run_id, (None, None))
        return self._folder / f"{run_id}.mp4" if drawing and drafted == board and not drawing.exception() else None


def make_install_video(
    run: LaneRun,
    mode: Mode,
    sources: Sources,
    say: Say,
    live: LiveRecordings | None = None,
    drafts: Drafts | None = None,
) -> None:
    """Write a lane's install video, and raise nothing but an interrupt.

    `say` gets plain lines: the steps of an image's build, and any problem. If `live` has recorded this install, that
    recording is used.
    """
    install = next((level for level in run.results.level_results if level.name == "install"), None)
    if mode == "off" or install is None:
        return
    video = run.folder / _VIDEO
    if video.exists() and any(workflow.name.casefold() == "install" for workflow in run.results.workflows):
        say(f"{run.results.lane} has no install video: the workflow 'install' has its folder. Rename the workflow.")
        return
    try:
        with interruptible():
            if live and not run.results.interrupted and (recording := live.video_of(run.results.run_id)):
                video.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(recording[0], video)
                _write_metadata(video, recording[1], install, "x11", is_live=True)
                return
            log = InstallLog(run.folder / "install.jsonl")
            # If the run ended before the install, the video shows why.
            board = storyboard_of(
                log if install.status == "skipped" else InstallLevelLines(log), _ending(run.results, install.status)
            )
            video.parent.mkdir(parents=True, exist_ok=True)
            # A user who interrupted the run doesn't want to wait for an image or a container.
            recorded = mode == "x11" and not run.results.interrupted and _record(video, board, run, sources, say)
            if draft := drafts and drafts.video_of(run.results.run_id, board):
                shutil.copyfile(draft, video)
            elif not recorded:
                _draw(video, board)
            _write_metadata(video, board, install, "x11" if recorded else "terminal")
    except Exception as error:  # noqa: BLE001 - No error here may change the run's exit code.
        say(f"{run.results.lane} has no install video: {_cause(error)}")


def _draw(video: Path, board: Storyboard) -> None:
    # av and Pillow load here, so that reading the mode adds nothing to a run's start.
    from comfy_test.report.install_video.paint import painted
    from comfy_test.report.install_video.video import write_video

    write_video(video, board, painted(shot.screen for shot in board.shots))


def _record(video: Path, board: Storyboard, run: LaneRun, sources: Sources, say: Say) -> bool:
    from comfy_test.report.install_video.video import write_video

    try:
        with engine() as client:
            image = terminal_image(client, run.results.provenance.image_id, sources, printing_journal(say))
            screens = [shot.screen for shot in board.shots]
            with closing(screenshots_of(client, image, run.results.run_id, screens)) as pictures:
                write_video(video, board, pictures)
    except BrokenError as error:
        cause = _cause(error)
        say(f"The install video of {run.results.lane} is drawn, as it can't be recorded on an X display: {cause}")
        return False
    return True


def _ending(run: TestResult | RunStarted, status: str) -> tuple[Kind, str]:
    word = {"skipped": "did not start", "broken": "did not finish"}.get(status, status)
    return "good" if word == "passed" else "bad", f"{run.pack} on {run.lane}: the install {word}"


def _write_metadata(video: Path, board: Storyboard, install: LevelResult, mode: Mode, is_live: bool = False) -> None:
    seconds = board.ms / 1000
    metadata = {
        "schema": 1,
        "kind": "install",
        "mode": mode,
        "mp4": video.name,
        "status": "pass" if install.status == "passed" else "fail",
        "duration_seconds": seconds,
        "speedup": 1 if is_live else round(install.seconds / seconds, 2),
        "live": is_live,
        "chapters": [{"name": each.name, "t": each.t, "video_t": each.ms / 1000} for each in board.chapters],
    }
    video.with_name("metadata.json").write_text(json.dumps(metadata) + "\n", "utf-8", newline="\n")


def _cause(error: Exception) -> str:
    text = str(error) if isinstance(error, TestError | OSError) else repr(error)
    return harmless(without_credentials(" ".join(text.split())))
