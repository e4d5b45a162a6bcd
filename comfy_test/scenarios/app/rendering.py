"""Renders the app's templates, which also use the lane report's filters, macros and styles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from flask import Response, request, url_for
from jinja2 import ChoiceLoader, Environment, FileSystemLoader

from comfy_test.errors import TestError
from comfy_test.report import pages
from comfy_test.report.visible import shortened
from comfy_test.scenarios.model.ledger import USER, ledgers_in, whose
from comfy_test.scenarios.store.sites import sites_folder

_HERE = Path(__file__).parent
_PAGE_SIZE = 100
_T = TypeVar("_T")


@dataclass(frozen=True)
class Paged(Generic[_T]):
    """One page of a long list, with its number and the number of the last page."""

    rows: Sequence[_T]
    number: int
    last: int

    def address(self, number: int) -> str:
        """Return the URL of another page of this list, with the same filters."""
        query = {name: values for name, values in request.args.lists() if name in ("pack", "run", "where")}
        given: dict[str, Any] = query | (request.view_args or {})
        return url_for(request.endpoint or "", **given, page=number)


def paged(rows: Sequence[_T]) -> Paged[_T]:
    """Return the page of the rows that the request's `page` parameter asks for."""
    last = max(1, -(-len(rows) // _PAGE_SIZE))
    number = min(max(request.args.get("page", 1, type=int), 1), last)
    return Paged(rows[(number - 1) * _PAGE_SIZE : number * _PAGE_SIZE], number, last)


def render(template: str, **values: Any) -> str:
    """Render one of the app's templates for the current request."""
    return _environment().get_template(template).render(tab=request.blueprint, live_libraries=_live_libraries, **values)


def stylesheet() -> Response:
    """Serve the app's combined stylesheet."""
    return Response(render("app.css"), mimetype="text/css")


def _live_libraries() -> list[tuple[str, str, bool]]:
    """Return a row for each site that a run has used.

    A row has the site's address, the owner of its live library, and whether that owner is the user.
    """
    try:
        return [(each.address, whose(each.live), each.live == USER) for each in ledgers_in(sites_folder())]
    except (TestError, OSError) as error:
        return [("a site", f"an unknown library ({error})", False)]


@cache
def _environment() -> Environment:
    reports = pages.environment()
    assert reports.loader is not None
    own = FileSystemLoader([_HERE / "templates", _HERE / "styles"])
    environment = reports.overlay(loader=ChoiceLoader([own, reports.loader]))
    environment.filters = reports.filters | {"percent": _percent, "counted": _counted, "shortened": shortened}
    environment.globals = {**reports.globals, "url_for": url_for}
    return environment


def _percent(share: float) -> str:
    """Format a fraction as a percentage. Only exactly 1 becomes 100%, and only exactly 0 becomes 0%."""
    return f"{min(max(int(share * 100 + 0.5), int(share > 0)), 100 - (share < 1))}%"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
