"""The choice of a run's levels, with the reasons why it leaves out others that the config names."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from comfy_test.errors import ConfigError
from comfy_test.host.pack.config import PackConfig, levels_in
from comfy_test.host.pack.neighbours import Neighbour
from comfy_test.host.request import Request
from comfy_test.model.config import TestConfig, plain_key
from comfy_test.model.finding import Finding, finding
from comfy_test.model.job import FEWEST_RUNS_FOR_MEMORY, ExerciseJob
from comfy_test.model.lane import Lane
from comfy_test.model.levels import LEVELS, SELF_ADDING_LEVELS, level_named, up_to, with_needs

EXECUTION = ("execution_light", "execution")
_NO_PROBE = "needs comfy-test's probe, which this ComfyUI lacks"


@dataclass(frozen=True)
class LeftOut:
    """Why the host leaves out a level, and how to make it run."""

    reason: str
    next_step: str


@dataclass(frozen=True)
class LevelChoice:
    """The levels of a run or of one of its lanes."""

    levels: tuple[str, ...]
    dropped: Mapping[str, LeftOut]
    """The levels that the config selects, and that are not in the job."""
    exercise_by_default: bool
    """Whether `exercise` is among the levels although nobody asked for it."""
    skipped: Mapping[str, LeftOut] = field(default_factory=dict)
    """The levels that the runner skips if they are in the job."""
    unnamed: tuple[str, ...] = ()
    """The levels that run although the user did not name them. Their errors are reported as warnings."""

    def on(self, lane: Lane, skip_workflow: bool, has_probe: bool) -> LevelChoice:
        """Return the choice for one lane."""
        skipped, choice = {} if has_probe else _without_probe(), self
        if skip_workflow:
            why = LeftOut(f"skip_workflow is set for {lane.id}", "Remove `skip_workflow` from the lane's table.")
            skipped |= dict.fromkeys(EXECUTION, why)
            choice = self.without_default_exercise(why)
        return replace(choice, skipped=skipped)

    def without_default_exercise(self, why: LeftOut) -> LevelChoice:
        """Return the choice without `exercise`, unless the user asked for that level."""
        if not self.exercise_by_default:
            return self
        levels = tuple(name for name in self.levels if name != "exercise")
        return replace(self, levels=levels, dropped={**self.dropped, "exercise": why}, exercise_by_default=False)

    @property
    def next_steps(self) -> dict[str, str]:
        """The next step for each reason why a level is left out."""
        return {each.reason: each.next_step for each in (*self.dropped.values(), *self.skipped.values())}


def _without_probe() -> dict[str, LeftOut]:
    why = LeftOut(_NO_PROBE, "Use a lane in which comfy-test starts ComfyUI, such as that of `comfy-test docker run`.")
    skipped = {name: why for name, level in LEVELS.items() if level.needs_probe}
    return skipped | {"validation": replace(why, reason=f"{_NO_PROBE}; a workflow is judged when it is executed")}


def _by_flag(flag: str, verb: str = "leaves it out") -> LeftOut:
    return LeftOut(f"{flag} {verb}", f"Run again without {flag}.")


def levels_for(
    request: Request, config: PackConfig, neighbours: Sequence[Neighbour], watched: bool, applies: Callable[[str], bool]
) -> LevelChoice:
    """Return the levels to run, and the reason for each level of the config that a flag drops.

    `applies` returns whether one of the `SELF_ADDING_LEVELS` has anything to check in this pack.
    """
    levels, dropped = with_needs([*config.levels, *(["neighbours"] if neighbours else [])]), {}
    if request.levels is not None:
        everything = "all" in (name.strip().lower() for name in request.levels)
        of_the_config: list[str] = [name for name in levels if not LEVELS[name].in_all]
        levels = levels_in(request.levels, hook=everything and bool(config.test.custom))
        levels = with_needs([*levels, "neighbours"] if everything and neighbours else levels)
        dropped = {name: _by_flag("--levels") for name in of_the_config if name not in levels}
    last = request.last_level and level_named(request.last_level)
    if last:
        kept = up_to(levels, last)
        dropped |= {name: _by_flag(f"--level {last}", "drops it") for name in levels if name not in kept}
        levels = kept
    implied = ["neighbours"] if request.neighbours and neighbours else []
    if request.save_workflows:
        implied.append("exercise")
    if request.since:
        implied.append("upgrade")
    levels = with_needs([*levels, *implied])
    _check_needs(levels, request, config, neighbours)
    if request.options.offline and "neighbours" in levels:
        levels, dropped["neighbours"] = tuple(n for n in levels if n != "neighbours"), _by_flag("--network none")
    chosen = request.levels is not None or config.test.levels is not None or "exercise" in (last, *implied)
    dropped = {name: why for name, why in dropped.items() if name not in levels}
    choice = LevelChoice(levels, dropped, exercise_by_default="exercise" in levels and not chosen)
    narrowing = {
        "--watch": watched,
        "--workflow": request.filters.only,
        "--update-goldens": request.update_goldens,
        f"--level {last}": last,
    }
    flag = next((flag for flag, given in narrowing.items() if given), None)
    asked = (config.test.levels if request.levels is None else request.levels) or ("default",)
    if flag:
        choice = choice.without_default_exercise(_by_flag(flag))
    elif "default" in map(plain_key, asked):
        choice = replace(choice, levels=with_needs([*levels, *filter(applies, SELF_ADDING_LEVELS)]))
    # A level that the config names can still give errors when a flag chooses the levels.
    named = {*map(plain_key, (*asked, *(config.test.levels or ()))), last, *implied}
    unnamed = tuple(name for name in SELF_ADDING_LEVELS if name in choice.levels and name not in named)
    return replace(choice, unnamed=unnamed if request.unnamed_levels is None else request.unnamed_levels)


def _check_needs(levels: Sequence[str], request: Request, config: PackConfig, neighbours: Sequence[Neighbour]) -> None:
    """Raise ConfigError if a level lacks a setting that it needs, or if a flag does not fit the levels."""
    if "custom" in levels and not config.test.custom:
        raise ConfigError('The custom level needs a hook. Name its file under [test]: custom = "tests/check.py".')
    if "neighbours" in levels and not neighbours:
        raise ConfigError(
            "The neighbours level needs another pack. Name one with --with, or `neighbours` under [test]."
        )
    if request.options.offline and "neighbours" in levels and request.neighbours:
        raise ConfigError("Neighbours are installed after the pack has run, so --with can't have --network none.")
    if request.update_goldens and set(EXECUTION).isdisjoint(levels):
        raise ConfigError("--update-goldens needs workflows to run. Add the level execution or execution_light.")


def exercise_for(request: Request, test: TestConfig) -> ExerciseJob:
    """Return the job's settings for the `exercise` level."""
    chosen = test.levels if request.levels is None else request.levels
    asked = (*(chosen or ()), request.last_level or "")
    return ExerciseJob(by_name="exercise" in map(plain_key, asked), for_a_suite=request.save_workflows is not None)


def limits_of_repeat(request: Request, levels: Sequence[str]) -> list[Finding]:
    """Return a note if --repeat has no effect, or is too low to find a memory leak."""
    if request.options.repeat > 1 and set(EXECUTION).isdisjoint(levels):
        hint = "Remove the flag, or add the execution level."
        return [finding("note", "config-no-effect", "--repeat has no effect: no level runs workflows.", hint)]
    if 1 < request.options.repeat < FEWEST_RUNS_FOR_MEMORY:
        message = f"{request.options.repeat} runs are too few to find a memory leak, so only outputs are compared."
        return [finding("note", "repeat-inconclusive", message, f"Use --repeat {FEWEST_RUNS_FOR_MEMORY} or more.")]
    return []
