"""The table of levels, which gives their order and what each level needs from the others."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from comfy_test.errors import unknown_name


@dataclass(frozen=True)
class Level:
    """One stage of checks, with what it needs from earlier levels and what it provides to later ones."""

    name: str
    title: str
    """What the level does, as the report's chart of time calls it."""
    default: bool = False
    """Whether the level runs if the user names no levels."""
    needs: frozenset[str] = frozenset()
    """What an earlier level must have provided: `env`, the installed pack, or `server`, a running ComfyUI."""
    provides: frozenset[str] = frozenset()
    on_workflows: bool = False
    """Whether the level works on the pack's own workflows."""
    on_nodes: bool = False
    """Whether the level runs graphs that it generates itself."""
    uses_browser: bool = False
    """Whether the level needs the browser even though neither `on_workflows` nor `on_nodes` is set."""
    adds_itself: bool = False
    """Whether the level runs by default if the pack has something for it to check.

    Its errors are reported as warnings unless the user names the level.
    """
    needs_probe: bool = False
    """Whether the level needs the probe. It then can't run in a ComfyUI that comfy-test did not start."""
    spoils_lane: bool = False
    """Whether the level may change anything in the lane, so that the lane must not be used again."""
    in_all: bool = True
    """Whether `all` includes the level. The other levels run only if they are named or the config calls for them."""

    @property
    def needs_browser(self) -> bool:
        """Whether the level needs the sidecar's browser."""
        return self.on_workflows or self.on_nodes or self.uses_browser


_ENV, _SERVER = frozenset({"env"}), frozenset({"server"})

LEVELS = {
    level.name: level
    for level in (
        Level("syntax", "Reading the source", default=True),
        Level("coverage", "Reading the source"),
        Level("warnings", "Reading the source"),
        Level("hazards", "Reading the source"),
        Level("install", "Installing the pack", default=True, provides=_ENV),
        Level("registry", "Reading the source", needs=_ENV, adds_itself=True),
        Level("registration", "Examining nodes", default=True, needs=_ENV, provides=_SERVER),
        Level("javascript", "Reading the source", needs=_SERVER),
        Level("instantiation", "Examining nodes", default=True, needs=_SERVER, needs_probe=True),
        Level("static_capture", "Taking screenshots of workflows", default=True, needs=_SERVER, on_workflows=True),
        Level("validation", "Validating workflows", default=True, needs=_SERVER, on_workflows=True, needs_probe=True),
        Level("execution_light", "Loading and recording workflows", needs=_SERVER, on_workflows=True),
        Level("execution", "Loading and recording workflows", default=True, needs=_SERVER, on_workflows=True),
        Level(
            "shrink",
            "Making failed workflows smaller",
            needs=_SERVER,
            uses_browser=True,
            needs_probe=True,
            in_all=False,
        ),
        Level(
            "upgrade",
            "Comparing with the earlier release",
            needs=_SERVER,
            uses_browser=True,
            adds_itself=True,
            needs_probe=True,
        ),
        Level(
            "exercise",
            "Running generated graphs",
            default=True,
            needs=_SERVER,
            on_nodes=True,
            needs_probe=True,
            spoils_lane=True,
        ),
        Level("custom", "Running the pack's hook", needs=_SERVER, in_all=False),
        Level(
            "pytest",
            "Running the pack's own tests",
            needs=_SERVER,
            uses_browser=True,
            adds_itself=True,
            needs_probe=True,
            spoils_lane=True,
        ),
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
SELF_ADDING_LEVELS = tuple(name for name, level in LEVELS.items() if level.adds_itself)


def level_named(spelling: str) -> str:
    """Return a level's name in its normal form. Raise ConfigError if there is no such level."""
    name = spelling.strip().lower().replace("-", "_")
    if name not in LEVELS:
        raise unknown_name("level", spelling.strip(), LEVELS)
    return name


def provider_of(need: str) -> str:
    """Return the name of the level that provides `need`, such as `install` for `env`."""
    return next(name for name, level in LEVELS.items() if need in level.provides)


def with_needs(selected: Iterable[str]) -> tuple[str, ...]:
    """Return the selected levels and all the levels that they need, in running order."""
    chosen = set(selected)
    for name in reversed(LEVELS):  # A level needs only earlier ones.
        if name in chosen:
            chosen.update(provider_of(need) for need in LEVELS[name].needs)
    return tuple(name for name in LEVELS if name in chosen)


def up_to(selected: Iterable[str], last: str) -> tuple[str, ...]:
    """Return the levels that `--level` selects: `last`, the selected levels before it, and what those need.

    If `last` runs on workflows, the other levels that run on workflows are dropped too.
    """
    earlier = list(LEVELS)[: list(LEVELS).index(last)]
    kept = (name for name in selected if name in earlier)
    return with_needs([last, *(name for name in kept if not (LEVELS[name].on_workflows and LEVELS[last].on_workflows))])
