"""Finds what each of two packs could do alone, and can't do beside the other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from comfy_test.model.finding import listed
from comfy_test.runner.levels.exercise.graph_runner import GraphRunner, Result
from comfy_test.runner.levels.neighbours.alone import PackBaseline, PassingGraph
from comfy_test.runner.levels.neighbours.snapshot import BootSnapshot
from comfy_test.runner.observations import Raised
from comfy_test.runner.session import Session

_TIMEOUT_FACTOR = 5


@dataclass(frozen=True)
class Regression:
    """One thing that worked with a pack alone and fails with both packs, with words that describe it."""

    text: str
    raised: Raised | None = None
    working: PassingGraph | None = None
    stops_boot: bool = False


def regressions_in(
    session: Session, graph_runner: GraphRunner, pair: Sequence[PackBaseline], snapshot: BootSnapshot
) -> Iterator[Regression]:
    """Compare a server that has both packs with each pack's baseline, and yield what no longer works."""
    if snapshot.end:
        yield Regression(f"ComfyUI does not start. {snapshot.end.hint}".rstrip("."), stops_boot=True)
        return
    for change in snapshot.core_changes:
        if not any(change.node in baseline.changes_the_core for baseline in pair):
            yield Regression(f"ComfyUI's own {change.node} {'fails' if change.raises else 'changes its output'}")
    shared = set(pair[0].loaded.nodes) & set(pair[1].loaded.nodes)
    for baseline in pair:
        name, now = baseline.pack.name, snapshot.packs.get(baseline.pack.folder)
        if now is None or not now.ok:
            error = now.error if now else None
            yield Regression(
                f"{name} fails to import: {session.shorten_paths(str(error or 'it gives no reason'))}", error
            )
            continue
        if lost := set(baseline.loaded.nodes) - set(now.nodes) - shared:
            yield Regression(f"{name} lacks {listed(sorted(lost))}", next(iter(now.swallowed), None))
        for working in baseline.working:
            # A graph that uses a duplicate or a missing node id is skipped, because that cause is reported already.
            if (shared | lost).isdisjoint(each.get("class_type") for each in working.graph.prompt.values()):
                yield from _lost(session, graph_runner, name, working)


def _lost(session: Session, graph_runner: GraphRunner, pack: str, working: PassingGraph) -> Iterator[Regression]:
    def attempt() -> Result:
        seconds = max(session.job.config.exercise.node_seconds, _TIMEOUT_FACTOR * working.seconds)
        return graph_runner.run(working.graph, seconds, working.graph.frontend_extra_data())

    # The graph must fail twice, so that a flaky node is not taken for one that its neighbour breaks.
    if attempt().ending != "passed" and graph_runner.forget() and (result := attempt()).ending != "passed":
        cause = result.raised or result.answer or (result.end and result.end.message.rstrip("."))
        yield Regression(
            f"{working.label} of {pack} fails: {session.shorten_paths(str(cause))}", result.raised, working
        )
