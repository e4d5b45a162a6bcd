"""Records a video of the page at up to five frames a second, with each frame at the time when it was taken."""

from __future__ import annotations

import asyncio
import io
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import ColorRange
from PIL import Image
from playwright.async_api import Error

from comfy_test.model.browser import Recording

_LONGEST_STILL_MS = 1000
"""How often a frame that does not change is repeated, so that players can seek in the video."""
FRAME_MS = 200
BUSY_FRAME_MS = 1500

_SPARE_CORES = 0.2
_CHECK_INTERVAL_MS = 600


class Recorder:
    """Records one video, whose clock starts when the recorder is created.

    The frame `first` stays on screen until the workflow starts to run.
    """

    def __init__(self, first: bytes) -> None:
        self._began = time.monotonic()
        self._times: list[int] = []
        self._frame_rate = FrameRate()
        self._latest = first
        # Frames are encoded as they come, so memory stays flat however long the workflow runs.
        self._worker = ThreadPoolExecutor(1)
        self._encoder = self._worker.submit(Encoder, first)
        self._encoding: Future[None]
        self._capturing: asyncio.Task[None]
        self._add(first, 0)

    def start(self, capture: Callable[[], Awaitable[bytes]], started: asyncio.Event) -> None:
        """Capture frames in the background, from the moment when `started` is set."""

        async def capture_frames() -> None:
            await started.wait()
            with suppress(Error):  # The page has crashed. The runner learns that from its next request.
                while True:
                    asked = self._now()
                    frame = await capture()
                    taken = self._now()
                    await asyncio.shield(asyncio.wrap_future(self._encoding))
                    if frame != self._latest or taken - self._times[-1] >= _LONGEST_STILL_MS:
                        self._add(frame, taken)
                    await asyncio.sleep(max(0, asked + self._frame_rate.interval_at(taken) - self._now()) / 1000)

        self._capturing = asyncio.create_task(capture_frames())

    def pause(self) -> None:
        """Stop capturing frames, but leave the video open for a last frame."""
        self._capturing.cancel()

    async def stop(self, last: bytes | None) -> Recording:
        """Stop capturing and add the frame `last`, if any. Return the video's length and its frame times."""
        self.pause()
        if last is not None:
            self._add(last, self._now())
        return Recording(frames=tuple(ms / 1000 for ms in self._times), seconds=(self._times[-1] + FRAME_MS) / 1000)

    async def video(self) -> bytes:
        """Wait until all frames are encoded, and return the MP4 file."""
        await asyncio.wrap_future(self._encoding)
        with self._worker:
            return await asyncio.wrap_future(self._worker.submit(self._encoder.result().finish))

    def _now(self) -> int:
        return round((time.monotonic() - self._began) * 1000)

    def _add(self, picture: bytes, ms: int) -> None:
        self._latest, ms = picture, max(ms, self._times[-1] + 1) if self._times else ms
        self._times.append(ms)
        self._encoding = self._worker.submit(lambda: self._encoder.result().add(picture, ms))


class Encoder:
    """Encodes JPEG or PNG frames, each with a time in milliseconds, as H.264 in an MP4 file."""

    def __init__(self, first: bytes) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._file = Path(self._folder.name, "driver.mp4")
        self._container = av.open(str(self._file), "w", options={"movflags": "+faststart"})
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "26", "threads": "1"}
        self._stream = self._container.add_stream("libx264", rate=1000 // FRAME_MS, options=options)
        self._codec = self._stream.codec_context
        self._codec.width, self._codec.height = (side - side % 2 for side in Image.open(io.BytesIO(first)).size)
        self._codec.pix_fmt = "yuv420p"
        self._codec.time_base = self._stream.time_base = Fraction(1, 1000)
        self._decoder = av.CodecContext.create("mjpeg", "r")
        self._shown: tuple[bytes, av.VideoFrame] | None = None

    def add(self, jpeg: bytes, ms: int) -> None:
        """Encode a JPEG or PNG image as the frame that appears at `ms` milliseconds."""
        if self._shown is None or self._shown[0] != jpeg:
            decoder = av.CodecContext.create("png", "r") if jpeg.startswith(b"\x89PNG") else self._decoder
            frame = (decoder.decode(av.Packet(jpeg)) or decoder.decode(None))[0]
            # JPEG uses the full range of values and video a narrower one. Without this, the video would be too dark.
            frame = frame.reformat(
                self._codec.width,
                self._codec.height,
                "yuv420p",
                src_color_range=ColorRange.JPEG,
                dst_color_range=ColorRange.MPEG,
            )
            # Otherwise every frame would become a key frame, because it came from a JPEG.
            frame.pict_type = av.video.frame.PictureType.NONE
            self._shown = (jpeg, frame)
        frame = self._shown[1]
        frame.pts, frame.time_base = ms, Fraction(1, 1000)
        self._write(frame)

    def finish(self) -> bytes:
        """Flush the encoder, and return the content of the MP4 file."""
        with self._folder:
            self._write(None)
            self._container.close()
            return self._file.read_bytes()

    def _write(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # This matters only for the last frame. Each other frame lasts until the next one.
            packet.duration = FRAME_MS
            self._container.mux(packet)


class FrameRate:
    """Chooses the time between frames, and makes it longer while the machine has no idle CPU.

    A frame takes a tenth of a second of one core, which the workflow may need.
    """

    def __init__(self, statistics: Path = Path("/proc/stat")) -> None:
        """Read idle time from `statistics`. Only Linux has that file, so elsewhere the rate is never lowered."""
        self._statistics = statistics if statistics.exists() else None
        self._checked_ms, self._idle_ms = 0, _idle(statistics) if self._statistics else 0
        self._busy = False

    def interval_at(self, ms: int) -> int:
        """Return the milliseconds until the next frame. `ms` is the time since this object was created."""
        if self._statistics and ms - self._checked_ms >= _CHECK_INTERVAL_MS:
            idle = _idle(self._statistics)
            self._busy = idle - self._idle_ms < _SPARE_CORES * (ms - self._checked_ms)
            self._checked_ms, self._idle_ms = ms, idle
        return BUSY_FRAME_MS if self._busy else FRAME_MS


def _idle(statistics: Path) -> float:
    """Return the total milliseconds for which the machine's cores have had nothing to run."""
    idle, waiting_for_disk = map(int, statistics.read_bytes().split(maxsplit=6)[4:6])
    return (idle + waiting_for_disk) * 1000 / os.sysconf("SC_CLK_TCK")
