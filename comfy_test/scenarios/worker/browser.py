"""Launches Firefox or Chromium: the system's own browser, or else the one that Playwright installed."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Error, Page, Playwright, expect, sync_playwright

from comfy_test.errors import BrokenError
from comfy_test.model.browser import BLOCKED_DOMAINS, BLOCKING_FLAG
from comfy_test.scenarios.model.pack import BrowserName, Pack
from comfy_test.scenarios.model.protocol import RunState
from comfy_test.sidecar import CHROMIUM_FLAGS

_PROGRAMS = {
    "chromium": ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}


class Browsers:
    """Keeps one browser running for a worker's lifetime, and launches another if that one ends."""

    def __init__(self, pack: Pack) -> None:
        self._pack = pack
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None

    def launch(self, run_state: RunState) -> Browser:
        """Return the running browser, and launch it first if necessary."""
        if self._browser is None or not self._browser.is_connected():
            self._playwright = self._playwright or sync_playwright().start()
            expect.set_options(timeout=self._pack.step_seconds * 1000)
            kind = getattr(self._playwright, run_state.browser)
            names = (name for name in _PROGRAMS[run_state.browser] if not (run_state.headed and "headless" in name))
            program = next(filter(None, map(shutil.which, names)), None)
            if not program and not Path(kind.executable_path).exists():
                raise BrokenError(f"{run_state.browser.capitalize()} is not installed. {_advice(run_state.browser)}")
            try:
                options = self._options(run_state, bool(program))
                self._browser = kind.launch(executable_path=program, headless=not run_state.headed, **options)
            except Error as error:
                cause = error.message.splitlines()[0]
                advice = "--headed needs a display." if run_state.headed else _advice(run_state.browser)
                raise BrokenError(f"{program or run_state.browser} doesn't start: {cause}. {advice}") from None
        assert self._browser is not None
        return self._browser

    def new_page(self, run_state: RunState) -> Page:
        """Open a page that has its own cookies and storage."""
        pack = self._pack
        context = self.launch(run_state).new_context(
            viewport={"width": pack.width, "height": pack.height},
            color_scheme=pack.color_scheme,
            locale="en-US",
            base_url=run_state.address,
        )
        context.set_default_timeout(pack.step_seconds * 1000)
        return context.new_page()

    def _options(self, run_state: RunState, systems_own: bool) -> dict[str, Any]:
        # The frontend would send the registry the node ids of a pack that is not published.
        if run_state.browser == "chromium":
            return {"args": [*CHROMIUM_FLAGS, BLOCKING_FLAG] if run_state.in_lane else list(CHROMIUM_FLAGS)}
        preferences = {
            # An ordinary Firefox ignores the context's scheme.
            "layout.css.prefers-color-scheme.content-override": int(self._pack.color_scheme == "light"),
            "network.dns.localDomains": ",".join(BLOCKED_DOMAINS) if run_state.in_lane else "",
        }
        return {"channel": "moz-firefox" if systems_own else None, "firefox_user_prefs": preferences}


def close(page: Page) -> None:
    """Close a page with its browser context."""
    with suppress(Error):  # The page is already closed if its browser has ended.
        page.context.close()


def _advice(browser: BrowserName) -> str:
    other = "firefox" if browser == "chromium" else "chromium"
    return (
        f"Put it on the PATH, run `playwright install {browser}`, "
        f"or use the other with --browser {other} or COMFY_TEST_BROWSER={other}."
    )
