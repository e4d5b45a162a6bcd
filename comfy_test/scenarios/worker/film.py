"""An attempt's video. Frames are only gathered; those of an attempt that passes are never encoded."""

from __future__ import annotations

import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from playwright.sync_api import Error, Page

from comfy_test.sidecar.pace import FRAME_MS

MOST_FRAMES = 900
"""The last three minutes in which something moved."""


class Film:
    def __init__(self) -> None:
        self._frames: deque[tuple[int, bytes]] = deque(maxlen=MOST_FRAMES)

    def roll(self, page: Page) -> None:
        page.screencast.start(on_frame=self._add, quality=70, size=page.viewport_size)

    def cut(self, page: Page) -> None:
        with suppress(Error):  # The film of a page that has crashed is evidence too.
            page.screencast.stop()
            self._add({"data": page.screenshot(type="jpeg", quality=70, timeout=10_000)})

    def save(self, file: Path) -> bool:
        from comfy_test.sidecar.recorder import Encoder

        if not (frames := list(self._frames)):
            return False
        encoder = Encoder(frames[-1][1])
        encoder.add(frames[-1][1], 0)  # What a player shows before it plays. The first frame is a blank page.
        for ms, picture in frames:
            encoder.add(picture, ms - frames[0][0] + 1)
        encoder.add(frames[-1][1], frames[-1][0] - frames[0][0] + 1000)
        file.write_bytes(encoder.finish())
        return True

    def _add(self, frame: Any) -> None:
        """Of frames that come close together the last stays, since it is the one that was left on screen."""
        ms, picture = round(time.monotonic() * 1000), frame["data"]
        if self._frames and ms - self._frames[-1][0] < FRAME_MS:
            self._frames[-1] = (self._frames[-1][0], picture)
        elif not self._frames or self._frames[-1][1] != picture:
            self._frames.append((ms, picture))
