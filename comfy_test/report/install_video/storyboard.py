"""Paces a log of any length into a video of at most a minute."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from comfy_test.report.install_video.log import PROMPT, Kind, Line
from comfy_test.report.install_video.screen import COLUMNS, ROWS, Screen, screen_of, shortened

MOST_CHAPTERS = 200
"""MP4's chapter list ends at 255. Later chapters are still shown."""

_FRAME_MS = 200
_LONGEST_SILENCE_MS = 1500
_LINE_MS = 8  # So that lines printed at once scroll by.
_CHAPTER_MS = 500
_TYPING_STEPS = 4
_TYPING_FRAME_MS = 125
_ENTER_MS = 500
# Each has its own share of the minute, or a flood of output would leave no time to read a command.
_OUTPUT_SHARE_MS = 32_000
_READING_SHARE_MS = 24_000
_ENDING_MS = 3000


class Shot(NamedTuple):
    """It is on screen from `ms` until the next."""

    ms: int
    screen: Screen


class Chapter(NamedTuple):
    name: str
    t: float
    """Seconds into the run."""
    ms: int
    """Milliseconds into the video."""


@dataclass(frozen=True)
class Storyboard:
    shots: tuple[Shot, ...]
    chapters: tuple[Chapter, ...]
    ms: int


class _Beat(NamedTuple):
    """After `wait` of the output's time, `line` appears, and is left for `hold` of the reading time."""

    wait: float
    line: Line
    hold: float
    unfinished: bool = False


def storyboard_of(log: Iterable[Line], ending: tuple[Kind, str]) -> Storyboard:
    """Goes through `log` twice. `ending` is a last line, which stays for a while."""
    output = reading = 0.0
    for beat in _beats(log):
        output, reading = output + beat.wait, reading + beat.hold
    output_speed, reading_speed = max(1, output / _OUTPUT_SHARE_MS), max(1, reading / _READING_SHARE_MS)
    stage = _Stage()
    for beat in _beats(log):
        stage.wait(beat.wait / output_speed)
        stage.show(beat.line, beat.unfinished)
        stage.wait(beat.hold / reading_speed)
    return stage.end(*ending)


def _beats(log: Iterable[Line]) -> Iterator[_Beat]:
    before = None
    for line in log:
        wait = 0 if before is None else min(max((line.t - before) * 1000, _LINE_MS), _LONGEST_SILENCE_MS)
        before = line.t
        if line.kind == "command":
            for step in range(_TYPING_STEPS):
                typed = line.text[: len(PROMPT) + (len(line.text) - len(PROMPT)) * step // _TYPING_STEPS]
                so_far = line._replace(text=f"{typed}_")
                yield _Beat(0 if step else wait, so_far, _TYPING_FRAME_MS, unfinished=True)
            yield _Beat(0, line, _ENTER_MS)
        else:
            yield _Beat(wait, line, _CHAPTER_MS if line.kind == "chapter" else 0)


class _Stage:
    """Takes a shot only when a frame is due, so the work follows the video's length and not the log's."""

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
                self._chapters.append(Chapter(shortened(line.text, COLUMNS), line.t, self._shoot(self._now)))

    def wait(self, ms: float) -> None:
        start, self._now = max(self._now, self._due), self._now + ms
        if start < self._now:
            self._shoot(start)

    def end(self, kind: Kind, text: str) -> Storyboard:
        self.show(Line(self._t, kind, text))
        last = self._shoot(self._now)
        # Players differ on how long a last frame lasts, so it is repeated just before the end.
        self._shots.append(Shot(last + _ENDING_MS - _FRAME_MS, self._shots[-1].screen))
        return Storyboard(tuple(self._shots), tuple(self._chapters), last + _ENDING_MS)

    def _shoot(self, at: float) -> int:
        ms = max(round(at), self._shots[-1].ms + 1) if self._shots else 0
        self._shots.append(Shot(ms, screen_of(self._chapter, self._t, self._lines)))
        self._due = ms + (_TYPING_FRAME_MS if self._unfinished else _FRAME_MS)
        return ms
