"""Screens as a real terminal is told to show them. These are the only escapes that it gets."""

from __future__ import annotations

from comfy_test.report.install_video.screen import BACKGROUND, BAR, INK, ROWS, Colour, Row, Screen

# No cursor, and no wrapping: where the terminal and we disagree on a character's width, only that row suffers.
_MODES = "\x1b[?25l\x1b[?7l"


def escapes_for(screen: Screen) -> str:
    rows = [*screen.rows, *[Row("output", "")] * (ROWS - len(screen.rows))]
    body = (_row(number, row.text, INK[row.kind], BACKGROUND) for number, row in enumerate(rows, 2))
    return "".join([_MODES, _row(1, screen.bar, INK["note"], BAR), *body])


def _row(number: int, text: str, ink: Colour, paper: Colour) -> str:
    colours = ";".join(map(str, (38, 2, *ink, 48, 2, *paper)))
    return f"\x1b[{number};1H\x1b[{colours}m\x1b[2K{text}"
