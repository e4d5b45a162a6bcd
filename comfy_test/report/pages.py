"""Fills a template. A page is one file, with its styles and scripts in it, so that it works from anywhere.

The page of one run, with its lanes side by side.
"""

from __future__ import annotations

import json
import re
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
GENERATOR = "comfy-test run page"
"""In the page's head, to tell it from another index.html."""


def page(template: str, **values: Any) -> str:
    return environment().get_template(template).render(**values)


@cache
def environment() -> Environment:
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
    """A message, with what it has in backticks set as code."""
    return Markup(_BACKTICKED.sub(r"<code>\1</code>", str(escape(visible(text)))))


def _duration(seconds: float) -> str:
    if seconds < 0.995:
        return f"{seconds:.2f} s" if seconds >= 0.005 else "<0.01 s"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _segment(name: str) -> str:
    """A name as one part of an address."""
    return quote(name, safe="", errors="replace")


def _script_data(value: object) -> Markup:
    """JSON for a script element. With no `<` in it, nothing can end the element."""
    return Markup(json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"))


def run_page(lanes: Mapping[str, TestResult]) -> str:
    """`lanes` are by the name of their folder."""
    verdicts = [results.verdict for results in lanes.values()]
    levels = {lane: {level.name: level for level in results.level_results} for lane, results in lanes.items()}
    workflows = {lane: {flow.name: flow for flow in results.workflows} for lane, results in lanes.items()}
    names = dict.fromkeys(name for flows in workflows.values() for name in flows)
    failed = {flow.name for results in lanes.values() for flow in results.workflows if flow.status == "fail"}
    return page(
        "run.html",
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
