"""The levels, and what each needs from the others."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from comfy_test.errors import unknown_name


@dataclass(frozen=True)
class Level:
    name: str
    title: str
    """What the level does, as the report's chart of time calls it."""
    default: bool = False
    needs: frozenset[str] = frozenset()
    provides: frozenset[str] = frozenset()
    on_workflows: bool = False
    on_nodes: bool = False
    """It runs graphs of its own making."""
    needs_probe: bool = False
    """It can't run in a ComfyUI that comfy-test did not start."""
    spoils_lane: bool = False
    """It may leave anything in the lane, so the lane is not used again."""
    in_all: bool = True
    """`all` takes it. The other levels run only if the config gives them something to work on."""

    @property
    def needs_browser(self) -> bool:
        return self.on_workflows or self.on_nodes


_ENV, _SERVER = frozenset({"env"}), frozenset({"server"})

LEVELS = {
    level.name: level
    for level in (
        Level("syntax", "Reading the source", default=True),
        Level("coverage", "Reading the source"),
        Level("warnings", "Reading the source"),
        Level("hazards", "Reading the source"),
        Level("install", "Installing the pack", default=True, provides=_ENV),
        Level("registration", "Examining nodes", default=True, needs=_ENV, provides=_SERVER),
        Level("javascript", "Reading the source", needs=_SERVER),
        Level("instantiation", "Examining nodes", default=True, needs=_SERVER, needs_probe=True),
        Level("static_capture", "Taking screenshots of workflows", default=True, needs=_SERVER, on_workflows=True),
        Level("validation", "Validating workflows", default=True, needs=_SERVER, on_workflows=True, needs_probe=True),
        Level("execution_light", "Loading and recording workflows", needs=_SERVER, on_workflows=True),
        Level("execution", "Loading and recording workflows", default=True, needs=_SERVER, on_workflows=True),
        Level("exercise", "Running generated graphs", needs=_SERVER, on_nodes=True, needs_probe=True, spoils_lane=True),
        Level("custom", "Running the pack's hook", needs=_SERVER, in_all=False),
        Level(
            "neighbours",
            "Running beside other packs",
            needs=_SERVER,
            on_nodes=True,
            needs_probe=True,
            spoils_lane=True,
            in_all=False,
        ),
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
