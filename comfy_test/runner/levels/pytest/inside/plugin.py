"""The pytest plugin, which writes each test's result as soon as it is known, and provides the fixture `comfyui`."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from comfy_test.runner.levels.pytest.inside.fixture import ComfyUI
from comfy_test.runner.levels.pytest.inside.imports import ComfyUIFinder

_LONGEST_REASON, _LONGEST_DETAIL = 500, 6000
_SIMULATION_MODULE = re.compile(r"^[^:]*simulated_gpu\.protocol\.")
"""The module name that Python prints before an exception of the simulated GPU. It holds the plugin's whole path."""


class Plugin:
    """The hooks and the fixture of one run of pytest."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self._setup, self._pack = setup, Path.cwd()
        self._records = Path(setup["records"]).open("ab", buffering=0)  # noqa: SIM115 - It is open until the end.
        self._reports: list[pytest.TestReport] = []
        self._root = self._pack
        sys.meta_path.insert(0, ComfyUIFinder(Path(setup["comfyui"]), setup["comfyui_arguments"]))

    @pytest.fixture(scope="session")
    def comfyui(self) -> ComfyUI:
        """Return a ComfyUI in this process, which has loaded the pack and runs its nodes."""
        return ComfyUI(self._setup, self._pack, lambda node: self._record("node_ran", id=node))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        """Keep the tests in this process, because a worker of pytest-xdist would lack this plugin."""
        self._root = config.rootpath
        if hasattr(config.option, "numprocesses"):
            config.option.numprocesses = 0
        yield

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        """Collect the pack's root as a plain folder.

        Otherwise pytest imports its __init__.py, and relative imports fail.
        """
        return pytest.Dir.from_parent(parent, path=path) if path == self._pack else None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Record a file that can't be collected, or that skips itself."""
        if not report.passed:
            self._record_case("uncollected", report, "error" if report.failed else "skipped", 0)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        """Record that a test starts, so that the report can name the test if pytest crashes or hangs."""
        self._reports = []
        self._record("started", id=self._id(nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Keep the report of a test's set-up, call or teardown."""
        self._reports.append(report)

    def pytest_runtest_logfinish(self) -> None:
        """Record a test's outcome, which is that of its first phase that failed, or else of its call."""
        if not (reports := [each for each in self._reports if str(each.outcome) != "rerun"]):
            return
        deciding = next((each for each in reports if each.failed), None)
        deciding = deciding or next((each for each in reversed(reports) if each.when == "call"), reports[0])
        outcome: str = deciding.outcome
        if deciding.failed and deciding.when != "call":
            outcome = "error"
        elif hasattr(deciding, "wasxfail") and not deciding.failed:
            outcome = "xfailed" if deciding.skipped else "xpassed"
        self._record_case("ended", deciding, outcome, sum(each.duration for each in reports))

    def pytest_sessionfinish(self) -> None:
        """Record that pytest has reached its end."""
        self._record("finished")

    def _record_case(self, kind: str, report: Any, outcome: str, seconds: float) -> None:
        test = self._id(report.nodeid)
        case = {"id": test, "outcome": outcome, "seconds": round(max(seconds, 0), 3), "reason": _reason(report)}
        if not report.failed:
            self._record(kind, id=test, case=case)
            return
        file, line = test.partition("::")[0], None
        if (crash := getattr(report.longrepr, "reprcrash", None)) and self._pack in Path(crash.path).parents:
            file, line = Path(crash.path).relative_to(self._pack).as_posix(), crash.lineno
        elif (start := (getattr(report, "location", None) or (None, None))[1]) is not None:
            line = start + 1
        self._record(kind, id=test, case=case, file=file, line=line, detail=report.longreprtext[-_LONGEST_DETAIL:])

    def _id(self, nodeid: str) -> str:
        """Return a test's id relative to the pack's root. pytest's own id is relative to the folder of its config."""
        is_below = self._pack in self._root.parents
        return f"{self._root.relative_to(self._pack).as_posix()}/{nodeid}" if is_below else nodeid or "."

    def _record(self, kind: str, **fields: Any) -> None:
        self._records.write(json.dumps({"kind": kind, **fields}, ensure_ascii=False).encode(errors="replace") + b"\n")


def _reason(report: Any) -> str | None:
    """Return one line that says why a test did not pass, or None if it passed."""
    if report.passed:
        return None
    if hasattr(report, "wasxfail") and not report.failed:
        return f"expected to fail {report.wasxfail}".strip()
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2]).removeprefix("Skipped: ")[:_LONGEST_REASON]
    crash, lines = getattr(report.longrepr, "reprcrash", None), report.longreprtext.strip().splitlines() or [""]
    errors = [line[1:] for line in lines if line.startswith("E ")]
    first_line = str(crash.message if crash else (errors or lines)[-1]).strip().partition("\n")[0]
    return _SIMULATION_MODULE.sub("", first_line).removeprefix("Failed: ")[:_LONGEST_REASON]
