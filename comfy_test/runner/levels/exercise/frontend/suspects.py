"""A suspected fault in the page, with the workflow that shows it and the steps that its control repeats."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from comfy_test.model.workflow import Json
from comfy_test.runner.server.page import Page
from comfy_test.runner.verdict.evidence import Evidence


class Repeat(NamedTuple):
    """The steps of a control. Suspects whose `key` is equal share one run of them."""

    key: Hashable
    steps: Callable[[Page], Iterable[Suspect]]


@dataclass(frozen=True)
class Suspect:
    """Evidence from the page. If no stack ties it to the pack, it counts only after `repeat` has run."""

    found: Evidence
    graph: Json = field(default_factory=dict)
    repeat: Repeat | None = None


def errors_in(page: Page) -> list[Evidence]:
    """Return the evidence for what the page and the pack's routes have thrown since the last look."""
    thrown: list[Evidence] = []
    page.listen(report=thrown.append)
    return [*thrown, *page.take_unowned()]
