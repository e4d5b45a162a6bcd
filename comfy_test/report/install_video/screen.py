"""The content of the terminal at one moment, and the escape sequences that show it on a real terminal.

All text goes through `harmless`, so the terminal gets no escape sequences except those that this module writes.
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
# These hide the cursor and turn off wrapping, so a character of unexpected width affects only its own row.
_MODES = "\x1b[?25l\x1b[?7l"


class Row(NamedTuple):
    """One row of the terminal, with the kind that decides its colour."""

    kind: Kind
    text: str


class Screen(NamedTuple):
    """The terminal at one moment: its title bar and its rows."""

    bar: str
    rows: tuple[Row, ...]


def screen_of(chapter: str, t: float, lines: Reversible[Line]) -> Screen:
    """Return a screen with the last lines that fit, under a bar that shows the chapter and the run's time."""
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
    """Spell out control characters as `cat -v` does, so that a terminal obeys no escape sequence in the text."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(map(_visible, unicodedata.normalize("NFC", text).expandtabs()))


def shortened(text: str, columns: int) -> str:
    """Escape text, and cut it to a number of terminal columns."""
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
    """Return the text and escape sequences that draw a screen on a real terminal."""
    rows = [*screen.rows, *[Row("output", "")] * (ROWS - len(screen.rows))]
    body = (_row(number, row.text, INK[row.kind], BACKGROUND) for number, row in enumerate(rows, 2))
    return "".join([_MODES, _row(1, screen.bar, INK["note"], BAR), *body])


def _row(number: int, text: str, ink: Colour, background: Colour) -> str:
    colours = ";".join(map(str, (38, 2, *ink, 48, 2, *background)))
    return f"\x1b[{number};1H\x1b[{colours}m\x1b[2K{text}"
