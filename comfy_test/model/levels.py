"""The levels, and what each needs from the others."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from comfy_test.errors import unknown_name


@dataclass(frozen=True)
class Level:
    name: str
    default: bool = False
    needs: frozenset[str] = frozenset()
    provides: frozenset[str] = frozenset()
    on_workflows: bool = False
    on_nodes: bool = False
    """It runs graphs of its own making."""

    @property
    def needs_browser(self) -> bool:
        return self.on_workflows or self.on_nodes


_ENV, _SERVER = frozenset({"env"}), frozenset({"server"})

LEVELS = {
    level.name: level
    for level in (
        Level("syntax", default=True),
        Level("coverage"),
        Level("warnings"),
        Level("hazards"),
        Level("install", default=True, provides=_ENV),
        Level("registration", default=True, needs=_ENV, provides=_SERVER),
        Level("javascript", needs=_SERVER),
        Level("instantiation", default=True, needs=_SERVER),
        Level("static_capture", default=True, needs=_SERVER, on_workflows=True),
        Level("validation", default=True, needs=_SERVER, on_workflows=True),
        Level("execution_light", needs=_SERVER, on_workflows=True),
        Level("execution", default=True, needs=_SERVER, on_workflows=True),
        Level("exercise", needs=_SERVER, on_nodes=True),
        Level("custom", needs=_SERVER),
        Level("neighbours", needs=_SERVER, on_nodes=True),
    )
}
DEFAULT_LEVELS = tuple(name for name, level in LEVELS.items() if level.default)


def level_named(spelling: str) -> str:
    name = spelling.strip().lower().replace("-", "_")
    if name not in LEVELS:
        raise unknown_name("level", spelling.strip(), LEVELS)
    return name


def provider_of(need: str) -> str:
    return next(name for name, level in LEVELS.items() if need in level.provides)


def with_needs(selected: Iterable[str]) -> tuple[str, ...]:
    """The selected levels and all that they need, in running order."""
    chosen = set(selected)
    for name in reversed(LEVELS):  # A level needs only earlier ones.
        if name in chosen:
            chosen.update(provider_of(need) for need in LEVELS[name].needs)
    return tuple(name for name in LEVELS if name in chosen)


def up_to(selected: Iterable[str], last: str) -> tuple[str, ...]:
    """What `--level` does: adds `last`, and drops later levels and, if it runs workflows, the others that do."""
    earlier = list(LEVELS)[: list(LEVELS).index(last)]
    kept = (name for name in selected if name in earlier)
    return with_needs([last, *(name for name in kept if not (LEVELS[name].on_workflows and LEVELS[last].on_workflows))])
