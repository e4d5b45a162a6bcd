"""The same driver, in the window of an app that was started with a debugging port."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from playwright.async_api import BrowserType, Error, Page

from comfy_test.model.browser import Nothing
from comfy_test.model.job import SidecarJob
from comfy_test.sidecar.driver import Driver

_BREATH_SECONDS = 0.2


class WindowDriver(Driver):
    def __init__(self, chromium: BrowserType, job: SidecarJob) -> None:
        self._chromium = chromium
        self._begin(job)

    async def close(self) -> Nothing:
        """Only lets go: the window is the app's. What was put into it goes with the connection."""
        if self._context:
            self._context = None
            with suppress(Error):
                await self._browser.close()
        return Nothing()

    async def _new_page(self, url: str) -> None:
        await self.close()
        page = await self._window_at(url)
        self._context = page.context
        page.set_default_timeout(0)
        await self._take_over(page)
        size = {"width": self._job.width, "height": self._job.height, "deviceScaleFactor": 1, "mobile": False}
        await self._devtools.send("Emulation.setDeviceMetricsOverride", size)
        await self._devtools.send("Emulation.setFocusEmulationEnabled", {"enabled": True})
        await page.emulate_media(reduced_motion="reduce")

    async def _window_at(self, url: str) -> Page:
        """The app has other pages too, such as its title bar, and opens this one only once ComfyUI is up."""
        address, deadline = f"http://127.0.0.1:{self._job.cdp_port}", time.monotonic() + self._job.patience_seconds
        seen = "its debugging port is closed"
        while time.monotonic() < deadline:
            with suppress(Error):
                # Electron has no browser contexts to configure.
                self._browser = await self._chromium.connect_over_cdp(address, no_defaults=True)
                while self._browser.is_connected() and time.monotonic() < deadline:
                    pages = [page for context in self._browser.contexts for page in context.pages]
                    for page in pages:
                        if page.url.replace("//localhost:", "//127.0.0.1:").startswith(f"{url}/"):
                            return page
                    seen = f"it shows {', '.join(page.url[:80] for page in pages) or 'nothing'}"
                    await asyncio.sleep(_BREATH_SECONDS)
            await asyncio.sleep(_BREATH_SECONDS)
        raise RuntimeError(f"The app opened no window on {url} in {self._job.patience_seconds:g} s: {seen}.")
