"""The command as a user starts it, and what they do and read in the browser."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect

from comfy_test.scenarios.store.runs import runs_in
from tests.scenarios.harness import PATIENCE, until

LONG = PATIENCE * 1000


def _as_a_job():
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell ignores it for what runs in the background.


@contextmanager
def serving(home, logs, **variables):
    """It ends by Ctrl-C, which a terminal sends to the whole process group."""
    own = {name: value for name, value in os.environ.items() if name not in ("COMFY_TEST_SITE", "COMFY_TEST_BROWSER")}
    command = [sys.executable, "-m", "comfy_test", "serve", "--port", "0", "--logs", logs, "--no-open"]
    environment = own | {"HOME": str(home)} | variables
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, preexec_fn=_as_a_job) as app:
        try:
            yield app.stdout.readline().strip()
        finally:
            os.killpg(app.pid, signal.SIGINT)


def stop_runs(logs):
    for run in runs_in(logs):
        run.ask("stop")
    until(lambda: not any(run.progress().live for run in runs_in(logs)))


def go_to(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name, exact=True).click(timeout=LONG)
    page.wait_for_load_state()


def press(page, name):
    page.get_by_role("button", name=name).click(timeout=LONG)


def add_pack(page, address, folder):
    page.goto(address)
    page.get_by_label("Folder of a scenario pack").fill(str(folder))
    press(page, "Add pack")


def start_run(page, model, site=None):
    go_to(page, "New run")
    page.get_by_label("Model", exact=True).fill(model)
    if site:
        page.get_by_label("Site").fill(site)
    press(page, "Start run")


def wait_for_state(page, state):
    expect(page.locator("#state .verdict")).to_have_text(state, timeout=LONG)


def score_and_go_on(page, *digits):
    """With no pause between the last digit and Enter."""
    page.wait_for_load_state()
    with page.expect_navigation():
        for key in (*map(str, digits), "Enter"):
            page.keyboard.press(key)


def words(locator):
    return " ".join(locator.inner_text().split())


def tiles(page):
    return {each.get_attribute("data-tile"): words(each.locator(".value")) for each in page.locator(".tile").all()}


def table(page, section):
    rows = page.locator(f"#{section} tbody tr").all()
    return [[text for cell in row.locator("th, td").all() if (text := words(cell))] for row in rows]
