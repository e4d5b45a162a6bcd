"""Tells a page that was killed from outside, which no script can bring about, from one that crashed."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from playwright.async_api import CDPSession

from comfy_test.model.workflow import Json

_NEWS_SECONDS = 2


class Pulse:
    def __init__(self) -> None:
        self._ended = asyncio.Event()
        self._killed = False

    async def attach(self, devtools: CDPSession) -> None:
        own = (await devtools.send("Target.getTargetInfo"))["targetInfo"]["targetId"]

        def on_crash(crash: Json) -> None:
            if crash["targetId"] == own:
                self._killed = crash["status"] == "killed"
                self._ended.set()

        devtools.on("Target.targetCrashed", on_crash)
        await devtools.send("Target.setDiscoverTargets", {"discover": True})

    async def check(self, complaint: str = "") -> None:
        """`complaint` is Playwright's, which hears of a crash a moment before its cause is told."""
        if "crashed" in complaint:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._ended.wait(), _NEWS_SECONDS)
        if self._killed:
            raise RuntimeError("The page's process was killed. The machine may be out of memory.")
