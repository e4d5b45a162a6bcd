"""The choice of a run's levels, with the reasons why it leaves out others that the config names."""

from __future__ import annotations

from collections.abc import Sequence

from comfy_test.errors import ConfigError
from comfy_test.host.pack.config import PackConfig, levels_in
from comfy_test.host.pack.neighbours import Neighbour
from comfy_test.host.request import Request
from comfy_test.model.config import TestConfig, plain_key
from comfy_test.model.finding import Finding, finding
from comfy_test.model.job import FEWEST_RUNS_FOR_MEMORY, ExerciseJob
from comfy_test.model.levels import LEVELS, level_named, up_to, with_needs

EXECUTION = ("execution_light", "execution")


def levels_for(
    request: Request, config: PackConfig, neighbours: Sequence[Neighbour]
) -> tuple[tuple[str, ...], dict[str, str]]:
    """Return the levels to run, and the reason for each level of the config that a flag drops."""
    levels, dropped = with_needs([*config.levels, *(["neighbours"] if neighbours else [])]), {}
    if request.levels is not None:
        everything = "all" in (name.strip().lower() for name in request.levels)
        of_the_config: list[str] = [name for name in levels if not LEVELS[name].in_all]
        levels = levels_in(request.levels, hook=everything and bool(config.test.custom))
        levels = with_needs([*levels, "neighbours"] if everything and neighbours else levels)
        dropped = {name: "--levels leaves it out" for name in of_the_config if name not in levels}
    if request.last_level:
        last = level_named(request.last_level)
        kept = up_to(levels, last)
        dropped |= {name: f"--level {last} drops it" for name in levels if name not in kept}
        levels = kept
    implied = ["neighbours"] if request.neighbours and neighbours else []
    if request.save_workflows:
        implied.append("exercise")
    levels = with_needs([*levels, *implied])
    if "custom" in levels and not config.test.custom:
        raise ConfigError('The custom level needs a hook. Name its file under [test]: custom = "tests/check.py".')
    if "neighbours" in levels and not neighbours:
        raise ConfigError(
            "The neighbours level needs another pack. Name one with --with, or `neighbours` under [test]."
        )
    if request.options.offline and "neighbours" in levels:
        if request.neighbours:
            raise ConfigError("Neighbours are installed after the pack has run, so --with can't have --network none.")
        levels, dropped["neighbours"] = tuple(n for n in levels if n != "neighbours"), "--network none leaves it out"
    if request.update_goldens and set(EXECUTION).isdisjoint(levels):
        raise ConfigError("--update-goldens needs workflows to run. Add the level execution or execution_light.")
    return levels, {name: reason for name, reason in dropped.items() if name not in levels}


def exercise_for(request: Request, test: TestConfig, levels: Sequence[str], skips: bool) -> ExerciseJob:
    """Return the job's settings for the `exercise` level, which may also run if the user has not narrowed the run."""
    chosen = test.levels if request.levels is None else request.levels
    narrowed = chosen is not None or request.last_level or request.filters.only or skips or request.update_goldens
    asked = (*(chosen or ()), request.last_level or "")
    return ExerciseJob(
        by_name="exercise" in map(plain_key, asked),
        when_idle=not narrowed and "exercise" not in levels,
        for_a_suite=request.save_workflows is not None,
    )


def limits_of_repeat(request: Request, levels: Sequence[str]) -> list[Finding]:
    """Return a note if --repeat has no effect, or is too low to find a memory leak."""
    if request.options.repeat > 1 and set(EXECUTION).isdisjoint(levels):
        hint = "Remove the flag, or add the execution level."
        return [finding("note", "config-no-effect", "--repeat has no effect: no level runs workflows.", hint)]
    if 1 < request.options.repeat < FEWEST_RUNS_FOR_MEMORY:
        message = f"{request.options.repeat} runs are too few to find a memory leak, so only outputs are compared."
        return [finding("note", "repeat-inconclusive", message, f"Use --repeat {FEWEST_RUNS_FOR_MEMORY} or more.")]
    return []
