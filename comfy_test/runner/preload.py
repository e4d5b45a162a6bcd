"""A page that the browser begins to open while ComfyUI boots. If anything is amiss, it is opened the plain way."""

from __future__ import annotations

import threading
from contextlib import suppress

from comfy_test.errors import BrokenError
from comfy_test.model import browser as api
from comfy_test.runner.early_frontend import EarlyFrontend
from comfy_test.runner.session import Session
from comfy_test.runner.sidecar_client import PageFaultError, SidecarClient


class Preload:
    def __init__(self, session: Session, sidecar: SidecarClient, url: str) -> None:
        self._session, self._sidecar = session, sidecar
        self._files = EarlyFrontend(session.target.site_packages / "comfyui_frontend_package/static")
        self._begun = False
        self._asking = threading.Thread(target=self._begin, args=(url,), daemon=True)
        self._asking.start()

    def finish(self, asked: api.Open) -> api.Opened | None:
        """With ComfyUI up. None unless the page is the one that ComfyUI would have served."""
        self._asking.join()
        try:
            if not self._begun:
                return None
            self._sidecar.fetch("/connect")
            self._files.released.set()
            port = self._session.job.port
            if self._files.is_what_comfyui_serves(port):
                opened = self._sidecar.ask("/open", asked.model_copy(update={"preloaded": True}), api.Opened)
                if self._files.is_what_comfyui_serves(port):  # With those that were still on their way.
                    return opened
            self._session.events.log("ComfyUI serves another frontend than its package holds, so the page loads anew.")
            return None
        except PageFaultError:  # Only a page that was opened the plain way may be held against the pack.
            return None
        finally:
            self._files.end()

    def drop(self) -> None:
        """Its request is over on return, or it could come after a later one and replace that page."""
        self._asking.join()
        self._files.end()

    def _begin(self, url: str) -> None:
        # An older ComfyUI has its frontend elsewhere. A browser that fails now will again, when a level needs it.
        if (self._files.folder / "index.html").is_file():
            with suppress(BrokenError, PageFaultError):
                self._sidecar.fetch("/preload", api.Preload(url=url, files_url=self._files.url))
                self._begun = True
