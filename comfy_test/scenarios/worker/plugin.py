"""The pytest plugin. pytest collects and runs the tests; the supervisor says which, and how often."""

from __future__ import annotations

import os
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Page

from comfy_test.errors import ConfigError
from comfy_test.scenarios.model.pack import Scenario
from comfy_test.scenarios.model.protocol import AttemptRequest, Reply, RunState
from comfy_test.scenarios.model.run import Record
from comfy_test.scenarios.worker.attempt import Attempt, built_in
from comfy_test.scenarios.worker.connection import described
from comfy_test.scenarios.worker.handlers import CallHandler
from comfy_test.scenarios.worker.hooks import check_every_hook
from comfy_test.scenarios.worker.metadata import scenarios_of
from comfy_test.scenarios.worker.site import Site
from comfy_test.scenarios.worker.take import AttemptRunner


def serve_in_pytest(handler: CallHandler) -> None:
    """Run pytest to collect the tests and answer calls. It never returns, but raises if the pack doesn't load."""
    # A pack means the same on every machine, whatever is installed or set there, or lies in the folders above.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    here, plugin = str(Path.cwd()), Plugin(handler)
    settings = "pytest.ini" if Path("pytest.ini").exists() else os.devnull
    options = ["-qq", "-s", "--tb=short", "--strict-markers", "-p", "no:cacheprovider", "--color=no"]
    if settings == os.devnull:  # pytest would pass over a section's folder that is named `build` or `dist`.
        options += ["-o", "norecursedirs=.*"]
    pytest.main([here, "-c", settings, "--rootdir", here, "--confcutdir", here, *options], [plugin])
    raise plugin.fault


class Plugin:
    """The pytest plugin that provides the fixtures, and runs a test each time that the supervisor asks for it."""

    def __init__(self, handler: CallHandler) -> None:
        self.fault = ConfigError("pytest could not start: conftest.py or pytest.ini is at fault.")
        self._handler, self._uncollected = handler, False
        self._tests: dict[str, tuple[Scenario, pytest.Item]] = {}
        self._runner: AttemptRunner
        self._called = False

    @pytest.fixture
    def attempt(self) -> Attempt:
        """Provide the object on which the test records its evidence."""
        return self._runner.attempt

    @pytest.fixture
    def site(self) -> Site:
        """Provide the ComfyUI that the test runs against."""
        return self._runner.site

    @pytest.fixture
    def page(self) -> Page:
        """Provide the attempt's Playwright page."""
        return self._runner.site.page

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self) -> Generator[None, None, None]:
        """Keep the error of a conftest.py that doesn't load."""
        try:
            return (yield)
        except Exception as error:
            self.fault = ConfigError(f"conftest.py doesn't load: {described(error.__cause__ or error)}")
            raise

    def pytest_configure(self, config: pytest.Config) -> None:
        """Register the `scenario` mark."""
        config.addinivalue_line("markers", "scenario(id, title, section, tags, prompt, attempts, needs, when, ...)")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Keep the error of the first test file that doesn't load or that skips itself entirely."""
        if self._uncollected:
            return
        if report.skipped:  # Its tests would be in no plan, and the run would pass without them.
            why = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            advice = "Skip within each test, or by a mark."
            self._uncollected, self.fault = True, ConfigError(f"{report.nodeid} skips itself whole ({why}). {advice}")
        elif report.failed:
            lines = report.longreprtext.replace(f"{Path.cwd()}{os.sep}", "").splitlines()
            said = [line[1:].removeprefix("   ") for line in lines if line.startswith("E ")] or lines[-1:]
            self._uncollected, self.fault = True, ConfigError("\n".join([f"{report.nodeid} doesn't load:", *said]))

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """Replace pytest's loop: send the list of tests to the supervisor, and then answer its calls."""
        if self._uncollected:
            return True
        try:
            check_every_hook(self._handler.worker_config.pack)
            tests = scenarios_of(session.items, self._handler.worker_config.pack)
        except ConfigError as error:
            self.fault = error
            return True
        items = {item.nodeid: item for item in session.items}
        self._tests = {test.id: (test, items[test.node]) for test in tests}
        self._handler.connection.send(Reply(kind="done", value=tests))
        return self._handler.serve(self._attempt)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Record a test phase's exception, failure or expected failure on the current attempt."""
        report, recording = (yield), self._runner.attempt.recording
        self._called |= call.when == "call"
        if hasattr(report, "wasxfail") and report.skipped:
            recording.skipped = f"This test is expected to fail. {report.wasxfail}".strip()
        elif call.excinfo:
            recording.record_error(call.excinfo.value, report.longreprtext)
        elif report.failed:
            recording.flags.append(built_in("assertion", report.longreprtext))
        return report

    def _attempt(self, run_state: RunState, request: AttemptRequest) -> Record:
        test, item = self._tests[request.test]
        self._runner = AttemptRunner(
            self._handler.worker_config.pack, test, request, run_state, self._handler.browsers, self._handler.connection
        )
        return self._runner.run(lambda: self._run(item))

    def _run(self, item: pytest.Item) -> None:
        recording = self._runner.attempt.recording
        recording.began, self._called = time.monotonic(), False
        # With no next item, every fixture ends with the attempt.
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        recording.ended = time.monotonic()
        if not self._called and recording.outcome().status == "passed":
            recording.flags.append(
                built_in("test-error", "pytest never called the test. See pytest.ini and conftest.py.")
            )
