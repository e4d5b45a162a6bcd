"""Checks whether memory grows from run to run, after caches have had time to fill."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from comfy_test.model.finding import listed
from comfy_test.model.job import FEWEST_RUNS_FOR_MEMORY
from comfy_test.runner.observations import Grown
from comfy_test.runner.verdict.evidence import Evidence

_MIB = 2**20
LEAST_GROWTH = 4 * _MIB
"""The least growth of the whole server in each run that counts as a leak. Less may be allocator noise."""
LEAST_HELD_GROWTH = _MIB // 4
"""The least growth of one variable of a pack that counts as a leak. Variables are measured exactly."""

_HINT = "Don't keep tensors in a global or a class attribute after the run, or give that cache a limit."


@dataclass(frozen=True)
class Reading:
    """The server's memory after a run, with ComfyUI's cache cleared, and the packs' variables that grew."""

    size: int
    grown: tuple[Grown, ...] = ()


def judge_growth(
    readings: Sequence[Reading], own_nodes: Collection[str], in_pack: Callable[[str], str | None]
) -> Iterator[Evidence]:
    """Yield findings if the server or a variable of the pack grew in every run after the warm-up.

    The first half of the runs is the warm-up. `own_nodes` are the pack's nodes that ran.
    """
    if len(readings) < FEWEST_RUNS_FOR_MEMORY:
        return
    warm = readings[-max(2, len(readings) // 2) - 1 :]
    when = f"in each of runs {len(readings) - len(warm) + 2} to {len(readings)}"
    detail = "The server after each run, in MiB: " + ", ".join(f"{reading.size / _MIB:.1f}" for reading in readings)
    steps = [later.size - earlier.size for earlier, later in pairwise(warm)]
    held = list(_steady_holders(warm[1:]))
    ours = [(holder, growth) for holder, growth in held if in_pack(holder.file)]
    # One list may go by several names, as other modules import it.
    for holder, growth in {(holder.grown_by, holder.size): (holder, growth) for holder, growth in ours}.values():
        node = holder.grown_by or _only(own_nodes)
        message = f"{node or 'The pack'} keeps {_amount(growth)} more per run: `{holder.name}` grew {when}."
        yield Evidence("memory-leak", message, _HINT, node=node, file=in_pack(holder.file), detail=detail)
    # The growth that the variables above account for is reported already.
    counted = sum({(holder.grown_by, holder.size): growth for holder, growth in held}.values())
    if min(steps) < LEAST_GROWTH or (ours and median(steps) < 2 * counted + LEAST_GROWTH):
        return
    message = f"The server keeps {_amount(median(steps))} more per run: it grew {when}."
    if not own_nodes or (not ours and median(steps) < counted + LEAST_GROWTH):
        why = "Another pack holds the memory." if own_nodes else "None of this pack's nodes ran."
        yield Evidence("memory-leak", message, why, detail=detail, owner="other")
    else:
        message += f" Of this pack's nodes, {listed(own_nodes)} ran."
        yield Evidence("memory-leak", message, _HINT, node=_only(own_nodes), detail=detail)


def _steady_holders(readings: Sequence[Reading]) -> Iterator[tuple[Grown, float]]:
    by_run = [{(each.file, each.name): each.size - each.was for each in reading.grown} for reading in readings]
    for holder in readings[-1].grown:
        steps = [run.get((holder.file, holder.name), 0) for run in by_run]
        if min(steps) >= LEAST_HELD_GROWTH:
            yield holder, median(steps)


def _only(nodes: Collection[str]) -> str | None:
    return next(iter(nodes)) if len(nodes) == 1 else None


def _amount(size: float) -> str:
    return f"{size / _MIB:.1f} MiB"
