"""Reads the pixels of an image that a node saved, without the workflow and other metadata in its file."""

from __future__ import annotations

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageSequence

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")
MOST_PIXELS = 80_000_000
"""The largest number of pixels that is read from one file, over all its frames."""


class UnreadablePicture(Exception):
    """Raised when an image file is damaged or too large. The message gives the reason."""


@dataclass(frozen=True)
class Picture:
    """The pixels of a still image or of an animation."""

    frames: tuple[Image.Image, ...]
    """The frames, which are all 8-bit RGBA and of the same size."""

    @property
    def shape(self) -> str:
        """The size in pixels and, for an animation, the number of frames, as text for a message."""
        size = "×".join(map(str, self.frames[0].size))
        return size if len(self.frames) == 1 else f"{len(self.frames)} frames of {size}"

    def as_png(self) -> bytes:
        """Return a PNG with the frames one below the other. An animated PNG would merge equal frames."""
        width, height = self.frames[0].size
        strip, file = Image.new("RGBA", (width, height * len(self.frames))), io.BytesIO()
        for number, frame in enumerate(self.frames):
            strip.paste(frame, (0, number * height))
        opaque = strip.getchannel("A").getextrema() == (255, 255)
        (strip.convert("RGB") if opaque else strip).save(file, "PNG")
        return file.getvalue()


def read_picture(file: Path) -> Picture:
    """Read all frames of a PNG, JPEG, WebP or GIF file, or raise UnreadablePicture."""
    frames, pixels = [], 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MOST_PIXELS is a lower limit.
            with Image.open(file, formats=("PNG", "JPEG", "WEBP", "GIF")) as image:
                for frame in ImageSequence.Iterator(image):
                    # Even a tiny frame costs an object, so a minimum size stops a file that holds millions.
                    if (pixels := pixels + max(frame.width * frame.height, 4096)) > MOST_PIXELS:
                        raise UnreadablePicture(f"it has over {MOST_PIXELS // 10**6} million pixels")
                    frames.append(_as_rgba(frame))
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError):
        raise UnreadablePicture("it is damaged, or is not a picture") from None
    if len({frame.size for frame in frames}) != 1:
        raise UnreadablePicture("its frames differ in size")
    return Picture(tuple(frames))


def read_strip(file: Path, frames: int) -> Picture:
    """Read a file that `Picture.as_png` wrote, and split it into its frames again."""
    strip = read_picture(file).frames[0]
    height, rest = divmod(strip.height, frames)
    if rest:
        raise UnreadablePicture(f"it does not hold {frames} frames")
    return Picture(tuple(strip.crop((0, top, strip.width, top + height)) for top in range(0, strip.height, height)))


def _as_rgba(frame: Image.Image) -> Image.Image:
    if frame.mode.startswith("I"):  # This is 16-bit grey, which Pillow would clip to white and not scale.
        frame = frame.convert("I").point(lambda value: value / 257).convert("L")
    return frame.convert("RGBA")
