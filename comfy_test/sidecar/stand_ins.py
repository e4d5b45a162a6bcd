"""Generates input files that a workflow needs and the pack lacks. The sidecar does this, as it has the codecs."""

from __future__ import annotations

import io
import math
import struct
import tempfile
from functools import cache
from pathlib import Path
from typing import cast

import av
from PIL import Image, ImageDraw

from comfy_test.model.browser import StandIn

SIDE = 512
RATE, FPS = 48_000, 12
_VIDEO_CODECS = {".webm": ("libvpx", "libopus")}
_AUDIO_CODECS = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "libmp3lame", ".ogg": "libopus", ".opus": "libopus"}


@cache
def stand_in(wanted: StandIn) -> bytes:
    """Return the content of a generated image, audio or video file, in the format that its suffix names."""
    if wanted.kind == "image":
        return _image(wanted.suffix, wanted.size)
    return _media(wanted.suffix, wanted.seconds, with_video=wanted.kind == "video")


def _picture(moment: float = 0) -> Image.Image:
    """Draw gradients and shapes. The image is not flat, so that nodes which normalise it or find edges can work."""
    down = Image.linear_gradient("L")
    picture = Image.merge("RGB", (down, down.rotate(90), Image.radial_gradient("L"))).resize((SIDE, SIDE))
    draw = ImageDraw.Draw(picture)
    left = 60 + round(80 * moment) % 280
    draw.rectangle((left, 60, left + 120, 180), fill="white", outline="black", width=4)
    draw.text((SIDE // 2, SIDE - 50), "comfy-test stand-in", fill="black", anchor="mm", font_size=36)
    return picture


def _image(suffix: str, size: tuple[int, int]) -> bytes:
    picture, out = _picture(), io.BytesIO()
    if suffix in (".png", ".webp"):  # ComfyUI reads a mask from the alpha channel.
        alpha = Image.new("L", picture.size, 255)
        ImageDraw.Draw(alpha).ellipse((176, 200, 336, 360), fill=0)
        picture.putalpha(alpha)
    frames = [_picture(number / FPS).resize(size) for number in range(1, FPS)] if suffix == ".gif" else []
    picture.resize(size).save(
        out, Image.registered_extensions()[suffix], **({"save_all": True, "append_images": frames} if frames else {})
    )
    return out.getvalue()


def _media(suffix: str, seconds: int, with_video: bool) -> bytes:
    video_codec, audio_codec = _VIDEO_CODECS.get(suffix, ("libx264", _AUDIO_CODECS.get(suffix, "aac")))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"stand-in{suffix}")
        with av.open(str(file), "w") as container:
            video = cast(av.VideoStream, container.add_stream(video_codec, rate=FPS)) if with_video else None
            audio = cast(av.AudioStream, container.add_stream(audio_codec, rate=RATE, layout="stereo"))
            if video:
                video.codec_context.width = video.codec_context.height = SIDE // 2
                video.codec_context.pix_fmt = "yuv420p"
                for number in range(seconds * FPS):
                    container.mux(video.encode(av.VideoFrame.from_image(_picture(number / FPS))))  # type: ignore[no-untyped-call]
                container.mux(video.encode(None))
            container.mux([*audio.encode(_tone(seconds)), *audio.encode(None)])
        return file.read_bytes()


def _tone(seconds: int) -> av.AudioFrame:
    second = [round(8000 * math.sin(2 * math.pi * 440 * number / RATE)) for number in range(RATE)]
    frame = av.AudioFrame("s16", "mono", RATE * seconds)
    frame.planes[0].update(struct.pack(f"<{RATE}h", *second) * seconds)
    frame.sample_rate, frame.pts = RATE, 0
    return frame
