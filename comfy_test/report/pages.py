"""Fills a template. A page is one file, with its styles and scripts in it, so that it works from anywhere."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

_HERE = Path(__file__).parent


@cache
def _environment() -> Environment:
    loader = FileSystemLoader([_HERE / "templates", _HERE / "assets"])
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def page(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)
