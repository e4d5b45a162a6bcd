"""The pixels of a picture that a node saved, without the workflow and all else that its file holds."""

from __future__ import annotations

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageSequence

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")
MOST_PIXELS = 80_000_000
"""In all frames together."""


class UnreadablePicture(Exception):
    pass


@dataclass(frozen=True)
class Picture:
    frames: tuple[Image.Image, ...]
    """8-bit RGBA, all of one size."""

    @property
    def shape(self) -> str:
        size = "×".join(map(str, self.frames[0].size))
        return size if len(self.frames) == 1 else f"{len(self.frames)} frames of {size}"

    def as_png(self) -> bytes:
        """One frame below the other. An animated PNG would merge those that are equal."""
        width, height = self.frames[0].size
        strip, file = Image.new("RGBA", (width, height * len(self.frames))), io.BytesIO()
        for number, frame in enumerate(self.frames):
            strip.paste(frame, (0, number * height))
        opaque = strip.getchannel("A").getextrema() == (255, 255)
        (strip.convert("RGB") if opaque else strip).save(file, "PNG")
        return file.getvalue()


def read_picture(file: Path) -> Picture:
    frames, pixels = [], 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # The limit here is lower.
            with Image.open(file, formats=("PNG", "JPEG", "WEBP", "GIF")) as image:
                for frame in ImageSequence.Iterator(image):
                    # A tiny frame still costs an object, so a file can't hold millions.
                    if (pixels := pixels + max(frame.width * frame.height, 4096)) > MOST_PIXELS:
                        raise UnreadablePicture(f"it has over {MOST_PIXELS // 10**6} million pixels")
                    frames.append(_as_rgba(frame))
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError):
        raise UnreadablePicture("it is damaged, or no picture") from None
    if len({frame.size for frame in frames}) != 1:
        raise UnreadablePicture("its frames differ in size")
    return Picture(tuple(frames))


def read_strip(file: Path, frames: int) -> Picture:
    """The reverse of `Picture.as_png`."""
    strip = read_picture(file).frames[0]
    height, rest = divmod(strip.height, frames)
    if rest:
        raise UnreadablePicture(f"it does not hold {frames} frames")
    return Picture(tuple(strip.crop((0, top, strip.width, top + height)) for top in range(0, strip.height, height)))


def _as_rgba(frame: Image.Image) -> Image.Image:
    if frame.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white rather than scale.
        frame = frame.convert("I").point(lambda value: value / 257).convert("L")
    return frame.convert("RGBA")
