"""Renders the report's templates, and the page that shows the lanes of one run side by side.

Each page is a single file that contains its styles and scripts, so it works from any location.
"""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from comfy_test.model.finding import counted
from comfy_test.model.levels import LEVELS
from comfy_test.model.result import TestResult
from comfy_test.report.visible import visible

_HERE = Path(__file__).parent
_BACKTICKED = re.compile(r"`([^`\n]+)`")
_RENDERING = threading.RLock()
GENERATOR = "comfy-test run page"
"""The text in the run page's head that distinguishes it from any other index.html."""


def page(template: str, **values: Any) -> str:
    """Render a template with these values."""
    with _RENDERING:  # Lanes that end together would each compile the same templates, at several megabytes each.
        return environment().get_template(template).render(**values)


@cache
def environment() -> Environment:
    """Return the Jinja environment of the reports, which escapes HTML and control characters."""
    loader = FileSystemLoader([_HERE / "templates", _HERE / "assets"])
    made = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    made.filters |= {"prose": _prose, "duration": _duration, "segment": _segment, "script_data": _script_data}
    return made


def _prose(text: str) -> Markup:
    """Escape a message, and format the parts in backticks as code."""
    return Markup(_BACKTICKED.sub(r"<code>\1</code>", str(escape(visible(text)))))


def _duration(seconds: float) -> str:
    if seconds < 0.995:
        return f"{seconds:.2f} s" if seconds >= 0.005 else "<0.01 s"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _segment(name: str) -> str:
    """Quote a name for use as one segment of a URL."""
    return quote(name, safe="", errors="replace")


def _script_data(value: object) -> Markup:
    """Return JSON for a script element. It contains no `<`, so nothing in it can end the element."""
    return Markup(json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"))


def run_page(lanes: Mapping[str, TestResult]) -> str:
    """Return the HTML of the page that compares a run's lanes. The keys of `lanes` are their folders' names."""
    verdicts = [results.verdict for results in lanes.values()]
    levels = {lane: {level.name: level for level in results.level_results} for lane, results in lanes.items()}
    workflows = {lane: {flow.name: flow for flow in results.workflows} for lane, results in lanes.items()}
    names = dict.fromkeys(name for flows in workflows.values() for name in flows)
    failed = {flow.name for results in lanes.values() for flow in results.workflows if flow.status == "fail"}
    caveats = [results.caveat for results in lanes.values()]
    return page(
        "run.html",
        caveat=caveats[0] if all(caveats) else None,
        generator=GENERATOR,
        lanes=lanes,
        verdicts=verdicts,
        verdict=min(verdicts, key=("failed", "broken", "passed").index),
        levels=levels,
        level_names=[name for name in LEVELS if any(name in ran for ran in levels.values())],
        workflows=workflows,
        workflow_names=sorted(names, key=lambda name: name not in failed),
        counted=counted,
    )
