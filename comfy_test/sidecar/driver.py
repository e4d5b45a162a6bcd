"""Drives the real frontend in one page."""

from __future__ import annotations

import asyncio
import base64
import io
import json
import re
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

from PIL import PngImagePlugin
from playwright.async_api import Browser, BrowserContext, CDPSession, Error, Page, Route

from comfy_test.model import browser as api
from comfy_test.model.job import SidecarJob
from comfy_test.model.secrets import SECRET_WIDGET, SHORTEST_GUESS
from comfy_test.model.workflow import Json, Workflow
from comfy_test.sidecar import PAGE_FILES, WORKFLOW_SCRIPTS
from comfy_test.sidecar.listener import PageListener, Pulse
from comfy_test.sidecar.preload_routing import Detour
from comfy_test.sidecar.recorder import Recorder

_PNG_HEADER_BYTES = 33
_SETTINGS = re.compile(r"^http://[^/]+(/api)?/settings(/[^/]+)?$")
_T = TypeVar("_T")


class PageFaultError(Exception):
    """The page hung, crashed or threw, while the browser itself is sound."""


class Driver:
    def __init__(self, browser: Browser, job: SidecarJob) -> None:
        self._browser = browser
        self._begin(job)

    def _begin(self, job: SidecarJob) -> None:
        self._job = job
        self._context: BrowserContext | None = None
        self._page: Page
        self._devtools: CDPSession
        self._listener, self._pulse = PageListener(), Pulse()
        self._workflow: Workflow
        self._seed = 0
        self._graph: Json = {}
        self._recorder: Recorder
        self._detour: Detour
        self._last_frame: bytes | None = None
        """Of a recording that has just been cut. It is the photograph too."""

    async def preload(self, asked: api.Preload) -> api.Nothing:
        await self._new_page(asked.url)
        self._detour = Detour(self._devtools, asked)
        await self._detour.begin()
        await self._patiently("open", self._page.goto(asked.url, wait_until="commit"))
        return api.Nothing()

    async def connect(self) -> api.Nothing:
        await self._patiently("open", self._detour.end())
        return api.Nothing()

    async def open(self, asked: api.Open) -> api.Opened:
        if not asked.preloaded:
            await self._new_page(asked.url)
            if asked.settings is not None:
                await self._page.route(_SETTINGS, partial(_answer_for_settings, asked.settings))
            await self._patiently("open", self._page.goto(asked.url, wait_until="commit"))
        failures = await self._call("ready", asked.scripts, (PAGE_FILES / "quiet.css").read_text("utf-8"))
        if asked.secrets:
            await self._call("hideSecrets", asked.secrets)
        return api.Opened(failures=failures)

    async def close(self) -> api.Nothing:
        context, self._context = self._context, None
        if context:
            await context.close()
        return api.Nothing()

    async def _new_page(self, url: str) -> None:
        await self.close()
        self._context = await self._browser.new_context(
            viewport={"width": self._job.width, "height": self._job.height}, locale="en-US", reduced_motion="reduce"
        )
        self._context.set_default_timeout(0)  # One deadline serves every step: see _patiently.
        await self._take_over(await self._context.new_page())

    async def _take_over(self, page: Page) -> None:
        self._page = page
        self._devtools = await page.context.new_cdp_session(page)
        self._listener, self._pulse = PageListener(), Pulse()
        await self._listener.attach(self._page)
        await self._pulse.attach(self._devtools)
        for script in ("console.js", *WORKFLOW_SCRIPTS, "nodes.js"):
            await self._page.add_init_script(path=PAGE_FILES / script)

    async def load(self, asked: api.Load) -> api.Loaded:
        self._workflow, self._seed = asked.workflow, asked.seed
        options = asked.model_dump(exclude={"workflow"}) | {"secret_widget": (SECRET_WIDGET, SHORTEST_GUESS)}
        answer = await self._call("load", asked.workflow.graph, asked.workflow.shape, asked.workflow.name, options)
        loaded = api.Loaded.model_validate(answer)
        self._graph = loaded.graph
        return loaded

    async def save_and_reload(self) -> api.Reloaded:
        return api.Reloaded(changed=await self._call("saveAndReload", self._workflow.name))

    async def handle_nodes(self, asked: api.HandleNodes) -> api.HandledNodes:
        return api.HandledNodes(nodes=await self._call("handleNodes", asked.nodes))

    async def photograph(self) -> bytes:
        """A PNG that ComfyUI can open as the workflow."""
        picture, self._last_frame = self._last_frame or await self._settled("png"), None
        return _with_workflow(picture, self._graph)

    async def start_recording(self) -> api.Nothing:
        self._recorder = Recorder(await self._settled("jpeg"))
        self._listener.started.clear()
        self._recorder.start(lambda: self._capture("jpeg"), self._listener.started)
        return api.Nothing()

    async def queue(self) -> api.Queued:
        # An API-format file is queued as it is: the frontend's drawing of one fills in what the file lacks.
        exact = self._workflow.graph if self._workflow.shape == "api" else None
        return api.Queued.model_validate(await self._call("queue", exact, self._seed, True))

    async def listen(self, asked: api.Listen) -> api.PageEvents:
        if not self._browser.is_connected():
            raise RuntimeError("The browser has ended.")
        await self._pulse.check()
        return await self._listener.heard(asked.seconds)

    async def stop_recording(self) -> api.Recording:
        self._recorder.pause()
        with suppress(PageFaultError):  # The film of a page that has hung is evidence too.
            self._last_frame = await self._settled("png")
        return await self._recorder.stop(self._last_frame)

    async def video(self) -> bytes:
        return await self._recorder.video()

    async def _settled(self, kind: str) -> bytes:
        await self._call("settle")
        return await self._patiently("be photographed", self._capture(kind))

    async def _capture(self, kind: str) -> bytes:
        # Not page.screenshot, which also waits for fonts and restyles the page around each picture.
        options = {"format": kind, "optimizeForSpeed": True, **({"quality": 80} if kind == "jpeg" else {})}
        return base64.b64decode((await self._devtools.send("Page.captureScreenshot", options))["data"])

    async def _call(self, function: str, *arguments: Any) -> Any:
        """As JSON text both ways, which is far quicker than Playwright's own way for a large graph."""
        self._last_frame = None
        call = self._page.evaluate("call => window.__comfyTest.call(...call)", [function, json.dumps(arguments)])
        return json.loads(await self._patiently(f"finish `{function}`", call))

    async def _patiently(self, doing: str, work: Awaitable[_T]) -> _T:
        try:
            return await asyncio.wait_for(work, self._job.patience_seconds)
        except asyncio.TimeoutError:
            await self._pulse.check()
            raise PageFaultError(f"the page did not {doing} in {self._job.patience_seconds:g} s") from None
        except Error as error:
            if not self._browser.is_connected():
                raise
            await self._pulse.check(error.message)
            raise PageFaultError(f"the page could not {doing}: {error.message}") from None


async def _answer_for_settings(settings: Json, route: Route) -> None:
    name = unquote(route.request.url.partition("/settings")[2].lstrip("/"))
    await route.fulfill(content_type="application/json", body=json.dumps(settings.get(name) if name else settings))


def _with_workflow(png: bytes, graph: Json) -> bytes:
    """Put in as a chunk after the header: to encode the picture again would take longer than to take it."""
    text = b"workflow\0" + json.dumps(graph).encode()  # ASCII, so a tEXt chunk: the kind that every frontend reads.
    out = io.BytesIO()
    PngImagePlugin.putchunk(out, b"tEXt", text)
    return png[:_PNG_HEADER_BYTES] + out.getvalue() + png[_PNG_HEADER_BYTES:]
