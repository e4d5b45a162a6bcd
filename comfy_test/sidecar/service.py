"""The sidecar's HTTP server. The runner sends one request at a time, each with the run's token."""

from __future__ import annotations

import asyncio
import hmac
import os
import shutil
import threading
import time
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from playwright.async_api import BrowserType, Error, Page, async_playwright

from comfy_test.model import browser as api
from comfy_test.model.base import Data
from comfy_test.model.browser import BLOCKED_DOMAINS, BLOCKING_FLAG, Nothing
from comfy_test.model.job import SidecarJob
from comfy_test.sidecar import CHROMIUM_FLAGS
from comfy_test.sidecar.driver import Driver, PageFaultError
from comfy_test.sidecar.stand_ins import stand_in

# A replay may use an older image, which has the full Chromium and no headless shell.
CHROMIUM = shutil.which("chromium-headless-shell") or "/usr/bin/chromium"
_ARGUMENTS = [*CHROMIUM_FLAGS, BLOCKING_FLAG]

_Route = tuple[type[Data], Callable[[Any], Coroutine[Any, Any, Data | bytes]]]
_POLL_SECONDS = 0.2


async def serve(job: SidecarJob) -> None:
    """Start the browser and answer the runner's requests, until the runner ends."""
    # Listening comes first, so that the runner's connection waits while the browser starts.
    http = ThreadingHTTPServer(("127.0.0.1", job.port), BaseHTTPRequestHandler)
    async with async_playwright() as playwright:
        direct = ",".join(filter(None, [*BLOCKED_DOMAINS, job.env.get("no_proxy")]))
        os.environ.update(job.env, no_proxy=direct, NO_PROXY=direct)
        driver = await _driver(playwright.chromium, job)
        runner_gone = asyncio.Event()
        http.RequestHandlerClass = _handler(job.token, _routes(driver), runner_gone)
        threading.Thread(target=http.serve_forever, daemon=True).start()
        await runner_gone.wait()


async def _driver(chromium: BrowserType, job: SidecarJob) -> Driver:
    if job.cdp_port:
        return WindowDriver(chromium, job)
    program = CHROMIUM if job.chromium == "" else job.chromium
    return Driver(await chromium.launch(executable_path=program, args=_ARGUMENTS), job)


def _routes(driver: Driver) -> dict[str, _Route]:
    async def make_stand_in(wanted: api.StandIn) -> bytes:
        return await asyncio.to_thread(stand_in, wanted)

    return {
        "/preload": (api.Preload, driver.preload),
        "/connect": (api.Nothing, lambda _: driver.connect()),
        "/open": (api.Open, driver.open),
        "/close": (api.Nothing, lambda _: driver.close()),
        "/pause": (api.Nothing, lambda _: driver.pause()),
        "/resume": (api.Nothing, lambda _: driver.resume()),
        "/edit-nodes": (api.EditNodes, driver.edit_nodes),
        "/press-buttons": (api.EditNodes, driver.press_buttons),
        "/show-node": (api.ShowNode, driver.show_node),
        "/run-node": (api.RunNode, driver.run_node),
        "/use-core": (api.UseCore, driver.use_core),
        "/load": (api.Load, driver.load),
        "/reload": (api.Nothing, lambda _: driver.save_and_reload()),
        "/screenshot": (api.Nothing, lambda _: driver.screenshot()),
        "/record": (api.Nothing, lambda _: driver.start_recording()),
        "/queue": (api.Queue, driver.queue),
        "/listen": (api.Listen, driver.listen),
        "/cut": (api.Nothing, lambda _: driver.stop_recording()),
        "/video": (api.Nothing, lambda _: driver.video()),
        "/stand-in": (api.StandIn, make_stand_in),
    }


def _handler(token: str, routes: dict[str, _Route], runner_gone: asyncio.Event) -> type[BaseHTTPRequestHandler]:
    loop = asyncio.get_running_loop()

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            if not hmac.compare_digest(self.headers.get(api.TOKEN_HEADER, "").encode(), token.encode()):
                self._answer(HTTPStatus.FORBIDDEN, b"")
            elif self.path == "/lifeline":
                # The runner keeps this request open while it runs, so the sidecar ends when the runner does.
                with suppress(ConnectionError):  # Windows resets the connection instead of closing it.
                    self.connection.recv(1)
                loop.call_soon_threadsafe(runner_gone.set)
            else:
                self._answer(*self._act(self.rfile.read(int(self.headers["Content-Length"]))))

        def _act(self, body: bytes) -> tuple[int, bytes]:
            try:
                asked, act = routes[self.path]
                result = asyncio.run_coroutine_threadsafe(act(asked.model_validate_json(body)), loop).result()
                return HTTPStatus.OK, result if isinstance(result, bytes) else result.model_dump_json().encode()
            except PageFaultError as fault:
                return api.PAGE_FAULT_STATUS, str(fault).encode(errors="replace")
            except Exception:  # noqa: BLE001 - the runner reports any other error as a broken run.
                return HTTPStatus.INTERNAL_SERVER_ERROR, traceback.format_exc().encode(errors="replace")

        def _answer(self, status: int, body: bytes) -> None:
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return Handler


class WindowDriver(Driver):
    """A driver for the window of an app that was started with a debugging port, such as Comfy Desktop."""

    def __init__(self, chromium: BrowserType, job: SidecarJob) -> None:
        self._chromium = chromium
        self._begin(job)

    async def close(self) -> Nothing:
        """Disconnect from the window without closing it. The injected scripts go with the connection."""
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
        await self._attach_to(page)
        size = {"width": self._job.width, "height": self._job.height, "deviceScaleFactor": 1, "mobile": False}
        await self._devtools.send("Emulation.setDeviceMetricsOverride", size)
        await self._devtools.send("Emulation.setFocusEmulationEnabled", {"enabled": True})
        await page.emulate_media(reduced_motion="reduce")

    async def _window_at(self, url: str) -> Page:
        """Wait for the app's page that shows `url`, and return it.

        The app has other pages too, such as its title bar, and opens this one only after ComfyUI is up.
        """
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
                    await asyncio.sleep(_POLL_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)
        raise RuntimeError(f"The app opened no window on {url} in {self._job.patience_seconds:g} s: {seen}.")
