"""Measures how much two images or two texts differ."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from itertools import islice
from os.path import commonprefix

from PIL import Image, ImageChops, ImageMath

from comfy_test.comfyui.pictures import Picture

SQUARE = 8
_LEAST_SHOWN = 8
"""The least difference that a map shows at full brightness, so that rounding errors stay dim."""
_DIFF_LINES = 200
_EXCERPT = 30


@dataclass(frozen=True)
class Distance:
    """The difference between two images, measured in the frame where it is largest."""

    amount: float
    """The largest mean difference, in levels of 255, of one channel over any square of 8 by 8 pixels."""
    frame: int
    """The index, from 0, of the frame with the largest difference."""
    changed: float
    """The share of that frame's pixels that differ by more than one level."""
    levels: Image.Image
    """For each pixel of that frame, its largest difference in any channel."""

    @property
    def map(self) -> Image.Image:
        """An image of the difference, which is black where nothing changed and brightest where most changed."""
        top = max(_LEAST_SHOWN, _peak(self.levels))
        return self.levels.point(lambda level: round(255 * min(level / top, 1) ** 0.5))


def distance(old: Picture, new: Picture) -> Distance:
    """Measure the difference between two images of the same shape.

    The measure is a mean over small squares. A mean over the whole image would hide a small change, and a maximum would
    count each noisy pixel.
    """
    differences = (ImageChops.difference(*pair).split() for pair in zip(old.frames, new.frames, strict=True))
    measured = ((max(map(_worst_square, bands)), number, bands) for number, bands in enumerate(differences))
    amount, frame, (levels, *others) = max(measured, key=lambda each: each[0])
    for band in others:
        levels = ImageChops.lighter(levels, band)
    return Distance(amount, frame, sum(levels.histogram()[2:]) / (levels.width * levels.height), levels)


def text_change(old: str, new: str) -> str:
    """Describe for a message where two texts start to differ, and by how much."""
    same = len(commonprefix([old, new]))  # noqa: RUF071 - these are not paths.
    start, line = max(0, same - _EXCERPT // 3), old.count("\n", 0, same) + 1
    was, now = (repr(text[start : same + _EXCERPT]) for text in (old, new))
    changed = max(len(old), len(new)) - same - len(commonprefix([old[same:][::-1], new[same:][::-1]]))  # noqa: RUF071
    return f"over {changed} of {max(len(old), len(new))} characters, from line {line}: {now} was {was}"


def text_diff(old: str, new: str) -> str:
    """Return the start of a unified diff of two texts, without its header."""
    lines = difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=2)
    return "\n".join(islice(lines, 2, _DIFF_LINES))


def _worst_square(band: Image.Image) -> float:
    """Return the largest mean over any square of a channel, at every position and not only on a grid.

    The sums come from adding the image to itself at doubling offsets.
    """
    if band.getbbox() is None:
        return 0
    sums, area = band.convert("I"), 1
    for across, down in ((1, 0), (0, 1)):
        step = 1
        while 2 * step <= min(SQUARE, band.width if across else band.height):
            x, y = step * across, step * down
            first, second = sums.crop((0, 0, sums.width - x, sums.height - y)), sums.crop((x, y, *sums.size))
            sums = ImageMath.lambda_eval(lambda given: given["first"] + given["second"], first=first, second=second)
            step, area = 2 * step, 2 * area
    return _peak(sums) / area


def _peak(band: Image.Image) -> float:
    peak = band.getextrema()[1]
    assert not isinstance(peak, tuple)
    return peak
