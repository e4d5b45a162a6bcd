"""What each of two packs could do alone, and can't do now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from comfy_test.model.finding import listed
from comfy_test.runner.exercise.rig import Result, Rig
from comfy_test.runner.neighbours.alone import Alone, Working
from comfy_test.runner.neighbours.sight import Sight
from comfy_test.runner.observations import Raised
from comfy_test.runner.session import Session

_PATIENCE = 5


@dataclass(frozen=True)
class Loss:
    text: str
    raised: Raised | None = None
    working: Working | None = None
    stops_boot: bool = False


def losses_in(session: Session, rig: Rig, pair: Sequence[Alone], sight: Sight) -> Iterator[Loss]:
    if sight.end:
        yield Loss(f"ComfyUI does not start. {sight.end.hint}".rstrip("."), stops_boot=True)
        return
    for change in sight.core_changes:
        if not any(change.node in alone.changes_the_core for alone in pair):
            yield Loss(f"ComfyUI's own {change.node} {'fails' if change.raises else 'gives another output'}")
    shared = set(pair[0].loaded.nodes) & set(pair[1].loaded.nodes)
    for alone in pair:
        name, now = alone.pack.name, sight.packs.get(alone.pack.folder)
        if now is None or not now.ok:
            error = now.error if now else None
            yield Loss(f"{name} fails to import: {session.short(str(error or 'it gives no reason'))}", error)
            continue
        if lost := set(alone.loaded.nodes) - set(now.nodes) - shared:
            yield Loss(f"{name} lacks {listed(sorted(lost))}", next(iter(now.swallowed), None))
        for working in alone.working:
            # What uses an id of both packs, or one that is gone, has its cause already.
            if (shared | lost).isdisjoint(each.get("class_type") for each in working.graph.prompt.values()):
                yield from _lost(session, rig, name, working)


def _lost(session: Session, rig: Rig, pack: str, working: Working) -> Iterator[Loss]:
    def attempt() -> Result:
        seconds = max(session.job.config.exercise.node_seconds, _PATIENCE * working.seconds)
        return rig.run(working.graph, seconds, working.graph.as_the_frontend_adds())

    # Twice, so that a node that fails now and then is not taken for one that its neighbour breaks.
    if attempt().ending != "passed" and rig.forget() and (result := attempt()).ending != "passed":
        cause = result.raised or result.answer or (result.end and result.end.message.rstrip("."))
        yield Loss(f"{working.label} of {pack} fails: {session.short(str(cause))}", result.raised, working)
