"""Draws screens with a font that is installed with the tool, so that every host draws the same."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib.resources import files

from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len

from comfy_test.report.install_video.screen import BACKGROUND, BAR, HEIGHT, INK, ROWS, WIDTH, Colour, Screen

_FONT_SIZE = 15
_CELL_WIDTH, _CELL_HEIGHT = 9, 20
_MARGIN = 12
_BAR_HEIGHT = 28
_TOP = 32


def painted(screens: Iterable[Screen]) -> Iterator[Image.Image]:
    """Yield an image of each screen."""
    blank = Image.new("RGB", (WIDTH, HEIGHT), BACKGROUND)
    blank.paste(BAR, (0, 0, WIDTH, _BAR_HEIGHT))
    for screen in screens:
        picture = blank.copy()
        picture.paste(_strip(screen.bar, INK["note"], BAR), (_MARGIN, (_BAR_HEIGHT - _CELL_HEIGHT) // 2))
        for number, row in enumerate(screen.rows):
            picture.paste(_strip(row.text, INK[row.kind], BACKGROUND), (_MARGIN, _TOP + number * _CELL_HEIGHT))
        yield picture


@lru_cache(maxsize=2 * ROWS)
def _strip(text: str, foreground: Colour, background: Colour) -> Image.Image:
    """Draw one row of text from cached glyphs. This is much faster than text layout, and keeps each in its cell."""
    strip = Image.new("RGB", (WIDTH - _MARGIN, _CELL_HEIGHT), background)
    x = 0
    for character in text:
        if character != " ":
            strip.paste(_glyph(character, foreground, background), (x, 0))
        x += _CELL_WIDTH * cell_len(character)
    return strip


@lru_cache(maxsize=4096)
def _glyph(character: str, foreground: Colour, background: Colour) -> Image.Image:
    glyph = Image.new("RGB", (_CELL_WIDTH * cell_len(character), _CELL_HEIGHT), background)
    ImageDraw.Draw(glyph).text((0, 0), character, foreground, _font())
    return glyph


@cache
def _font() -> ImageFont.FreeTypeFont:
    file = files("fontpkg_jetbrains_mono") / "files" / "JetBrainsMono[wght].ttf"
    return ImageFont.truetype(io.BytesIO(file.read_bytes()), _FONT_SIZE, layout_engine=ImageFont.Layout.BASIC)
