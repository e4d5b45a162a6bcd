"""Records a lane's install in xterm while it happens, under COMFY_TEST_INSTALL_VIDEO=x11."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import chain
from pathlib import Path
from time import monotonic

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.engine import engine
from comfy_test.host.features.install_video_xterm import printing_journal, screenshots_of, terminal_image
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.output.derived import install_row
from comfy_test.host.settings.sources import Sources
from comfy_test.model import event as ev
from comfy_test.report.install_video.log import Line, lines_in
from comfy_test.report.install_video.screen import COLUMNS, ROWS, Screen, screen_of, shortened
from comfy_test.report.install_video.storyboard import MOST_CHAPTERS, Chapter, Shot, Storyboard
from comfy_test.report.install_video.video import write_video

_FRAME_MS, _ENDING_MS = 200, 3000
_SHOTS_PER_RATE = 600
"""The frame rate drops each time this many shots were taken, so that a long install still gives a small video."""


class LiveRecordings(ExitStack):
    """An event listener that records the install of each lane. The videos are kept until it is closed."""

    def __init__(self, sources: Sources, say: Callable[[str], object]) -> None:
        super().__init__()
        self._sources, self._say = sources, say
        self._folder = self.enter_context(scratch_folder())
        self._run_ids: dict[int, str] = {}
        """The id of the run that each thread works on. A thread sends the events of one lane at a time."""
        self._terminals: dict[str, _Terminal] = {}
        self._recordings: dict[str, Future[Storyboard | None]] = {}

    def __call__(self, entry: ev.Entry) -> None:
        """Start a lane's terminal once its image is known, and pass the later events on to it."""
        if isinstance(entry.event, ev.RunStarted):
            self._run_ids[threading.get_ident()] = entry.event.run_id if "install" in entry.event.levels else ""
        run_id = self._run_ids.get(threading.get_ident())
        if run_id and isinstance(entry.event, ev.ImagesChosen):
            with suppress(BrokenError):  # `make_install_video` fails for the same reason after the run, and reports it.
                self._start(run_id, entry.event.image_id)
        if terminal := self._terminals.get(run_id or ""):
            terminal.add(entry)

    def video_of(self, run_id: str) -> tuple[Path, Storyboard] | None:
        """Wait for a run's recording, and return its file and its storyboard, or None if there is none."""
        with suppress(BrokenError):
            if run_id in self._recordings and (board := self._recordings[run_id].result()):
                return self._folder / f"{run_id}.mp4", board
        return None

    def _start(self, run_id: str, lane_image: str) -> None:
        with engine() as client:
            image = terminal_image(client, lane_image, self._sources, printing_journal(self._say))
        terminal = self._terminals[run_id] = _Terminal()
        self._recordings[run_id] = self.enter_context(ThreadPoolExecutor(1)).submit(
            self._record, run_id, image, terminal
        )
        self.callback(terminal.ended.set)

    def _record(self, run_id: str, image: str, terminal: _Terminal) -> Storyboard | None:
        with engine() as client, closing(screenshots_of(client, image, run_id, terminal.screens())) as pictures:
            if (first := next(pictures, None)) is None:  # This waits for the end of the install.
                return None
            board = Storyboard(tuple(terminal.shots), tuple(terminal.chapters), terminal.shots[-1].ms + _FRAME_MS)
            write_video(self._folder / f"{run_id}.mp4", board, chain([first], pictures))
        return board


class _Terminal:
    """The latest lines of one lane's install, which the lane's thread writes and the recording's thread reads."""

    def __init__(self) -> None:
        self.ended = threading.Event()
        self.shots: list[Shot] = []
        self.chapters: list[Chapter] = []
        self._lines: deque[Line] = deque(maxlen=ROWS)
        self._began: float | None = None
        self._t = 0.0
        self._lock = threading.Lock()

    def add(self, entry: ev.Entry) -> None:
        event = entry.event
        with self._lock:
            if isinstance(event, ev.LevelStarted) and event.level == "install":
                self._began, self._t = monotonic(), entry.t
            if self._began is not None and not self.ended.is_set() and (row := install_row(entry)):
                self._lines.extend(lines_in(row))
                if row["s"] == "chapter" and len(self.chapters) < MOST_CHAPTERS:
                    ms = max(self._ms(), self.chapters[-1].ms + 1) if self.chapters else 0
                    self.chapters.append(Chapter(shortened(row["m"], COLUMNS), entry.t, ms))
        if isinstance(event, ev.RunEnded) or (isinstance(event, ev.LevelEnded) and event.level == "install"):
            self.ended.set()

    def screens(self) -> Iterator[Screen]:
        """Yield the terminal's content whenever it has changed, until the install has ended."""
        has_ended = False
        while not has_ended:
            has_ended = self.ended.wait(_FRAME_MS / 1000 * (1 + len(self.shots) // _SHOTS_PER_RATE) ** 2)
            with self._lock:
                if self._began is None:
                    continue
                ms = self._ms()
                screen = screen_of(self.chapters[-1].name, self._t + ms / 1000, self._lines)
            if not self.shots or screen != self.shots[-1].screen:
                self.shots.append(Shot(max(ms, self.shots[-1].ms + 1) if self.shots else 0, screen))
                yield screen
        if self.shots:  # Video players disagree on how long the last frame lasts, so that frame is repeated.
            self.shots.append(Shot(self._ms() + _ENDING_MS, self.shots[-1].screen))
            yield self.shots[-1].screen

    def _ms(self) -> int:
        return round((monotonic() - (self._began or 0)) * 1000)
