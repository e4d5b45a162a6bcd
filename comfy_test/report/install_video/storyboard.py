"""Times the lines of a log of any length so that they fit in a video of at most a minute."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from comfy_test.report.install_video.log import PROMPT, Kind, Line
from comfy_test.report.install_video.screen import COLUMNS, ROWS, Screen, screen_of, shortened

MOST_CHAPTERS = 200
"""An MP4 file can list at most 255 chapters. Later chapters are not listed, but are still shown."""

_FRAME_MS = 200
_LONGEST_SILENCE_MS = 1500
_LINE_MS = 8  # The least time for a line, so that lines that were printed at once scroll by.
_CHAPTER_MS = 500
_TYPING_STEPS = 4
_TYPING_FRAME_MS = 125
_ENTER_MS = 500
# Output and reading each have their own share of the minute, so that long output leaves time to read the commands.
_OUTPUT_SHARE_MS = 32_000
_READING_SHARE_MS = 24_000
_ENDING_MS = 3000


class Shot(NamedTuple):
    """A screen that is shown from `ms` until the next shot."""

    ms: int
    screen: Screen


class Chapter(NamedTuple):
    """A chapter's name, and where it starts in the run and in the video."""

    name: str
    t: float
    """Seconds into the run."""
    ms: int
    """Milliseconds into the video."""


@dataclass(frozen=True)
class Storyboard:
    """The plan of a video: its shots, its chapters and its length in milliseconds."""

    shots: tuple[Shot, ...]
    chapters: tuple[Chapter, ...]
    ms: int


class _TimedLine(NamedTuple):
    """A line that appears after `wait` ms of output time, and is followed by `hold` ms of reading time."""

    wait: float
    line: Line
    hold: float
    unfinished: bool = False


def storyboard_of(log: Iterable[Line], ending: tuple[Kind, str]) -> Storyboard:
    """Plan the video of a log, which is iterated twice. `ending` is a last line that stays on screen for a while."""
    output = reading = 0.0
    for timed in _timed_lines(log):
        output, reading = output + timed.wait, reading + timed.hold
    output_speed, reading_speed = max(1, output / _OUTPUT_SHARE_MS), max(1, reading / _READING_SHARE_MS)
    builder = _StoryboardBuilder()
    for timed in _timed_lines(log):
        builder.wait(timed.wait / output_speed)
        builder.show(timed.line, timed.unfinished)
        builder.wait(timed.hold / reading_speed)
    return builder.end(*ending)


def _timed_lines(log: Iterable[Line]) -> Iterator[_TimedLine]:
    before = None
    for line in log:
        wait = 0 if before is None else min(max((line.t - before) * 1000, _LINE_MS), _LONGEST_SILENCE_MS)
        before = line.t
        if line.kind == "command":
            for step in range(_TYPING_STEPS):
                typed = line.text[: len(PROMPT) + (len(line.text) - len(PROMPT)) * step // _TYPING_STEPS]
                so_far = line._replace(text=f"{typed}_")
                yield _TimedLine(0 if step else wait, so_far, _TYPING_FRAME_MS, unfinished=True)
            yield _TimedLine(0, line, _ENTER_MS)
        else:
            yield _TimedLine(wait, line, _CHAPTER_MS if line.kind == "chapter" else 0)


class _StoryboardBuilder:
    """Collects the shots. It adds one only when a frame is due, so the work depends on the video's length only."""

    def __init__(self) -> None:
        self._lines: deque[Line] = deque(maxlen=ROWS)
        self._shots: list[Shot] = []
        self._chapters: list[Chapter] = []
        self._chapter, self._t = "comfy-test", 0.0
        self._now = self._due = 0.0
        self._unfinished = False

    def show(self, line: Line, unfinished: bool = False) -> None:
        if self._unfinished:
            self._lines.pop()
        self._lines.append(line)
        self._t, self._unfinished = line.t, unfinished
        if line.kind == "chapter":
            self._chapter = line.text
            if len(self._chapters) < MOST_CHAPTERS:
                self._chapters.append(Chapter(shortened(line.text, COLUMNS), line.t, self._add_shot(self._now)))

    def wait(self, ms: float) -> None:
        start, self._now = max(self._now, self._due), self._now + ms
        if start < self._now:
            self._add_shot(start)

    def end(self, kind: Kind, text: str) -> Storyboard:
        self.show(Line(self._t, kind, text))
        last = self._add_shot(self._now)
        # Players differ on how long a last frame lasts, so it is repeated just before the end.
        self._shots.append(Shot(last + _ENDING_MS - _FRAME_MS, self._shots[-1].screen))
        return Storyboard(tuple(self._shots), tuple(self._chapters), last + _ENDING_MS)

    def _add_shot(self, at: float) -> int:
        ms = max(round(at), self._shots[-1].ms + 1) if self._shots else 0
        self._shots.append(Shot(ms, screen_of(self._chapter, self._t, self._lines)))
        self._due = ms + (_TYPING_FRAME_MS if self._unfinished else _FRAME_MS)
        return ms
