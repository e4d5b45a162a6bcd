"""Encodes the images of a storyboard as H.264 video in an MP4 file."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter
from PIL import Image

from comfy_test.model.stored import replacing
from comfy_test.report.install_video.screen import HEIGHT, WIDTH
from comfy_test.report.install_video.storyboard import Storyboard

_MILLISECOND = Fraction(1, 1000)
_X264 = {"preset": "superfast", "tune": "zerolatency", "crf": "32", "threads": "1"}
_SMPTE_170M = 6  # The matrix that the frames are converted with. Untagged, a player guesses by the size.


def write_video(file: Path, board: Storyboard, pictures: Iterable[Image.Image]) -> None:
    """Write an MP4 file from a storyboard and one image for each shot. The file is written atomically."""
    with replacing(file) as draft, av.open(str(draft), "w", "mp4", options={"movflags": "+faststart"}) as container:
        _encode(container, board, pictures)


def _encode(container: av.container.OutputContainer, board: Storyboard, pictures: Iterable[Image.Image]) -> None:
    stream = container.add_stream("libx264", rate=5, options=_X264)
    codec = stream.codec_context
    codec.width, codec.height, codec.pix_fmt, codec.colorspace = WIDTH, HEIGHT, "yuv420p", _SMPTE_170M
    codec.time_base = stream.time_base = _MILLISECOND
    _mark_chapters(container, board)
    lengths = {start: end - start for start, end in pairwise([*(shot.ms for shot in board.shots), board.ms])}

    def write(frame: av.VideoFrame | None) -> None:
        for packet in stream.encode(frame):
            packet.duration = lengths[packet.pts or 0]
            container.mux(packet)

    reformatter = VideoReformatter()
    with ThreadPoolExecutor(1) as encoder:  # It works on one frame while the next is drawn.
        written: Future[None] = encoder.submit(lambda: None)
        for shot, picture in zip(board.shots, pictures, strict=True):
            # Pillow keeps four bytes a pixel, and hands them over quickest as they are.
            frame = av.VideoFrame(WIDTH, HEIGHT, "rgb0")
            frame.planes[0].update(picture.tobytes("raw", "RGBX"))
            frame = reformatter.reformat(frame, format="yuv420p")
            frame.pts, frame.time_base = shot.ms, _MILLISECOND
            written.result()
            written = encoder.submit(write, frame)
        written.result()
    write(None)


def _mark_chapters(container: av.container.OutputContainer, board: Storyboard) -> None:
    marks = [(chapter.ms, chapter.name) for chapter in board.chapters]
    # MP4's chapters leave no gap: without one at 0, the first would be moved there.
    if marks and marks[0][0]:
        marks.insert(0, (0, "comfy-test"))
    container.set_chapters(
        [
            {"id": number, "start": start, "end": end, "time_base": _MILLISECOND, "metadata": {"title": name}}
            for number, ((start, name), (end, _)) in enumerate(pairwise([*marks, (board.ms, "")]))
        ]
    )
