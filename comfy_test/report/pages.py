"""Fills a template. A page is one file, with its styles and scripts in it, so that it works from anywhere."""

from __future__ import annotations

import json
import re
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from comfy_test.report.visible import visible

_HERE = Path(__file__).parent
_BACKTICKED = re.compile(r"`([^`\n]+)`")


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
