"""What the terminal shows at one moment. All text gets here through `harmless`.

Screens as a real terminal is told to show them. These are the only escapes that it gets.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Reversible
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from comfy_test.report.install_video.log import Kind, Line

WIDTH, HEIGHT = 960, 540
COLUMNS, ROWS = 104, 25

Colour = tuple[int, int, int]
BACKGROUND: Colour = (15, 18, 22)
BAR: Colour = (49, 57, 66)
INK: dict[Kind, Colour] = {
    "chapter": (108, 176, 255),
    "command": (255, 214, 102),
    "output": (190, 198, 208),
    "note": (228, 232, 237),
    "good": (76, 198, 107),
    "bad": (255, 123, 120),
}

_ROWS_A_LINE = 6
# No cursor, and no wrapping: where the terminal and we disagree on a character's width, only that row suffers.
_MODES = "\x1b[?25l\x1b[?7l"


class Row(NamedTuple):
    kind: Kind
    text: str


class Screen(NamedTuple):
    bar: str
    rows: tuple[Row, ...]


def screen_of(chapter: str, t: float, lines: Reversible[Line]) -> Screen:
    """The last lines that fit, under a bar with the chapter and the run's own clock."""
    rows: list[Row] = []
    for line in reversed(lines):
        text = f"== {line.text} ==" if line.kind == "chapter" else line.text
        rows[:0] = (Row(line.kind, part) for part in _folded(text, COLUMNS, _ROWS_A_LINE))
        if len(rows) >= ROWS:
            break
    minutes, seconds = divmod(int(t), 60)
    clock = f" {minutes:02}:{seconds:02}"
    title = shortened(chapter, COLUMNS - len(clock))
    return Screen(title + clock.rjust(COLUMNS - cell_len(title)), tuple(rows[-ROWS:]))


def harmless(text: str) -> str:
    """Control characters are spelled out as `cat -v` does, so no escape reaches a terminal as one."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(map(_visible, unicodedata.normalize("NFC", text).expandtabs()))


def shortened(text: str, columns: int) -> str:
    return _folded(text, columns, 1)[0]


def _visible(character: str) -> str:
    if character < " " or character == "\x7f":
        return f"^{chr(ord(character) ^ 0x40)}"
    if not character.isprintable() and unicodedata.category(character) != "Zs":
        return "\N{REPLACEMENT CHARACTER}"
    return character if cell_len(character) else ""  # A mark that NFC could not join to a letter has no cell.


@lru_cache(maxsize=4 * ROWS)
def _folded(text: str, columns: int, most: int) -> tuple[str, ...]:
    rows = chop_cells(harmless(text)[: columns * most + 1], columns) or [""]
    if len(rows) > most:
        rows[most - 1 :] = [f"{rows[most - 1][:-1]}\N{HORIZONTAL ELLIPSIS}"]
    return tuple(rows)


def escapes_for(screen: Screen) -> str:
    rows = [*screen.rows, *[Row("output", "")] * (ROWS - len(screen.rows))]
    body = (_row(number, row.text, INK[row.kind], BACKGROUND) for number, row in enumerate(rows, 2))
    return "".join([_MODES, _row(1, screen.bar, INK["note"], BAR), *body])


def _row(number: int, text: str, ink: Colour, paper: Colour) -> str:
    colours = ";".join(map(str, (38, 2, *ink, 48, 2, *paper)))
    return f"\x1b[{number};1H\x1b[{colours}m\x1b[2K{text}"
