"""Runs one take of an attempt: it manages the page, the video and the collectors around the test that pytest runs.

Video frames are collected during the test, and encoded only if the attempt failed or broke.
"""

from __future__ import annotations

import inspect
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from playwright.sync_api import Error, Page

from comfy_test.scenarios.model import run as stored
from comfy_test.scenarios.model.pack import Pack, Scenario
from comfy_test.scenarios.model.protocol import AttemptRequest, Reply, RunState
from comfy_test.scenarios.worker.attempt import Attempt, built_in
from comfy_test.scenarios.worker.browser import Browsers
from comfy_test.scenarios.worker.connection import Connection, described, printable
from comfy_test.scenarios.worker.hooks import hook
from comfy_test.scenarios.worker.page_errors import PageErrors
from comfy_test.scenarios.worker.site import Site
from comfy_test.sidecar.recorder import FRAME_MS

VIDEO, TRACE = "video.mp4", "trace.zip"
MOST_FRAMES = 900
"""Enough frames for the last three minutes in which the page changed."""


class AttemptRunner:
    """Runs one take of an attempt, and builds its record."""

    def __init__(
        self,
        pack: Pack,
        test: Scenario,
        request: AttemptRequest,
        run_state: RunState,
        browsers: Browsers,
        connection: Connection,
    ) -> None:
        self._pack, self._test, self._request, self._connection = pack, test, request, connection
        self._folder, self._video = Path(request.folder), FrameBuffer()
        self._started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        self.site = Site(run_state, browsers, self)
        # A Playwright trace holds requests and page text, where secrets can't be masked. So a run with secrets has no
        # trace.
        self._may_trace = not run_state.secrets
        self.attempt = Attempt(test, request, self.site, pack, self._send_step)
        self._errors = PageErrors(None if run_state.in_lane else run_state.extension_names, self.attempt.page_threw)
        self._ending = threading.Lock()

    def run(self, test: Callable[[], None]) -> stored.Record:
        """Run the test with its collectors and its time limit, and return the attempt's record."""
        self._folder.mkdir(parents=True, exist_ok=True)
        if self.site.fake_model:
            self.site.fake_model.play()
        limit = threading.Timer(self._pack.attempt_minutes * 60, self._time_out)
        limit.start()
        with closing(self.site), ExitStack() as collectors:
            collectors.callback(limit.cancel)
            for name, function in self._pack.collectors.items():
                collectors.enter_context(self._collecting(name, function))
            test()
            if page := self.site.opened_page:
                self._errors.catch_up(page)
                if self._went_wrong():
                    self._video.stop(page)
                    with suppress(Error):  # No trace was started, or the browser has ended.
                        page.context.tracing.stop(path=self._folder / TRACE)
            if self._errors.lines:
                self.attempt.attach("page-errors.log", "\n".join(self._errors.lines))
        with self._ending:
            return self._record()

    def listen(self, page: Page) -> None:
        """Start to collect a new page's errors."""
        self._errors.listen(page)

    def record(self, page: Page) -> None:
        """Start the page's video and its Playwright trace."""
        with suppress(Error):  # The page may have crashed as it opened.
            self._video.start(page)
            if self._may_trace:
                page.context.tracing.start(snapshots=True, screenshots=True, title=self._test.title)

    @contextmanager
    def _collecting(self, name: str, function: str) -> Iterator[None]:
        """Run a collector around the attempt if it is a generator, or else after the attempt."""
        collector, folder = hook(function), self._folder / "collectors" / name
        folder.mkdir(parents=True, exist_ok=True)
        steps = None
        with self._noting_faults(name):
            steps = collector(self.site, folder) if inspect.isgeneratorfunction(collector) else None
            next(steps or iter(()), None)
        yield
        with self._noting_faults(name):
            next(steps, None) if steps else collector(self.site, folder)

    @contextmanager
    def _noting_faults(self, collector: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # noqa: BLE001 - whatever it is, it is no verdict on the attempt.
            self.attempt.note(f"The collector {collector} failed: {described(error)}")

    def _send_step(self, text: str) -> None:
        self._connection.send(Reply(kind="step", value=text))

    def _went_wrong(self) -> bool:
        recordings = (self.attempt.recording, *self.attempt.children.values())
        return any(recording.outcome().status in ("failed", "broken") for recording in recordings)

    def _time_out(self) -> None:
        """Report a timeout from the timer's thread, and exit the worker, because the test can't be interrupted."""
        self._ending.acquire()
        flag = built_in("timeout", f"The attempt took over {self._pack.attempt_minutes:g} minutes.")
        for recording in (self.attempt.recording, *self.attempt.children.values()):
            if recording.ended is None:
                recording.flags.append(flag)
        self._connection.send(Reply(kind="done-and-dying", value=self._record()))
        os._exit(1)

    def _record(self) -> stored.Record:
        attempt, test, request = self.attempt, self._test, self._request
        summary = stored.Attempt(
            **dict(attempt.recording.outcome()),
            key=stored.key_of(test.id, request.number),
            take=request.take,
            test=test.id,
            number=request.number,
            section=test.section,
            tags=test.tags,
            started=self._started,
            children=tuple(
                stored.Child(name=n, **dict(recording.outcome())) for n, recording in attempt.children.items()
            ),
            item=attempt.item,
        )
        files = (file for file in sorted(self._folder.glob("collectors/**/*")) if file.is_file())
        paths = [printable(file.relative_to(self._folder).as_posix()) for file in files]
        return stored.Record(
            attempt=summary,
            prompt=test.prompt,
            evidence=attempt.recording.evidence,
            children={name: recording.evidence for name, recording in attempt.children.items()},
            collected=tuple(stored.File(name=path.removeprefix("collectors/"), path=path) for path in paths),
            video=VIDEO if self._went_wrong() and self._video.save(self._folder / VIDEO) else None,
            playwright_trace=TRACE if (self._folder / TRACE).is_file() else None,
        )


class FrameBuffer:
    """The latest frames of a page's screencast, kept in memory."""

    def __init__(self) -> None:
        self._frames: deque[tuple[int, bytes]] = deque(maxlen=MOST_FRAMES)

    def start(self, page: Page) -> None:
        """Start collecting the page's frames."""
        page.screencast.start(on_frame=self._add, quality=70, size=page.viewport_size)

    def stop(self, page: Page) -> None:
        """Stop collecting frames, and add a screenshot as the last one."""
        with suppress(Error):  # The video of a page that has crashed is evidence too.
            page.screencast.stop()
            self._add({"data": page.screenshot(type="jpeg", quality=70, timeout=10_000)})

    def save(self, file: Path) -> bool:
        """Encode the frames as an MP4 file. Return False, and write nothing, if there are no frames."""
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
        """Add a frame. Of frames that come close together the last is kept, as it is the one that stayed on screen."""
        ms, picture = round(time.monotonic() * 1000), frame["data"]
        if self._frames and ms - self._frames[-1][0] < FRAME_MS:
            self._frames[-1] = (self._frames[-1][0], picture)
        elif not self._frames or self._frames[-1][1] != picture:
            self._frames.append((ms, picture))
