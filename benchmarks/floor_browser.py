"""The floor's browser, in the sidecar's image: open the frontend, then run and photograph each workflow."""

import json
import socket
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

ARGUMENTS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]
ARGUMENTS += ["--host-resolver-rules=MAP api.comfy.org ~NOTFOUND"]
READY = "window.app?.extensionManager?.workflow?.activeWorkflow && !window.app.extensionManager.spinner"


def listens() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", 8188)) == 0


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path="/usr/bin/chromium-headless-shell", args=ARGUMENTS)
    page = browser.new_page(viewport={"width": 1920, "height": 1080})
    deadline = time.monotonic() + 120
    while not listens() and time.monotonic() < deadline:
        time.sleep(0.05)
    page.request.post("http://127.0.0.1:8188/settings", data={"Comfy.TutorialCompleted": True})
    page.goto("http://127.0.0.1:8188", wait_until="commit")
    page.wait_for_function(READY)
    for file in sorted(Path(sys.argv[1]).glob("*.json")):
        page.evaluate(Path(__file__).with_name("floor.js").read_text("utf-8"), json.loads(file.read_bytes()))
        page.screenshot(path=f"/tmp/{file.stem}.png")
        print(file.stem)
