"""Routes the requests of a page that starts to load before ComfyUI is up."""

from __future__ import annotations

import re
from contextlib import suppress

from playwright.async_api import CDPSession, Error

from comfy_test.model.browser import Preload
from comfy_test.model.workflow import Json

_CODE = re.compile(r"/|/assets/[^?]+\.(m?js|css)")


class PreloadRouter:
    """Sends a page's requests for code to the runner's file server, and holds its other requests to ComfyUI."""

    def __init__(self, devtools: CDPSession, asked: Preload) -> None:
        self._devtools, self._asked = devtools, asked

    async def begin(self) -> None:
        """Start to intercept the page's requests to ComfyUI."""
        self._devtools.on("Fetch.requestPaused", self._on_request)
        await self._devtools.send("Fetch.enable", {"patterns": [{"urlPattern": f"{self._asked.url}/*"}]})

    async def end(self) -> None:
        """Stop intercepting, so that the requests that were held go on to ComfyUI."""
        await self._devtools.send("Fetch.disable")

    async def _on_request(self, paused: Json) -> None:
        path = paused["request"]["url"].removeprefix(self._asked.url)
        if _CODE.fullmatch(path):
            with suppress(Error):  # The routing has ended meanwhile, or the page was closed.
                elsewhere = {"requestId": paused["requestId"], "url": self._asked.files_url + path}
                await self._devtools.send("Fetch.continueRequest", elsewhere)
