"""Confirms each cause of the suspected faults on a fresh server, runs its controls, and saves an example workflow."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

from comfy_test.model.finding import batches
from comfy_test.model.workflow import Json
from comfy_test.runner.levels.exercise.cases import Case
from comfy_test.runner.levels.exercise.fallback_inputs import at_the_usual_size
from comfy_test.runner.levels.exercise.judgement import SharedCause, unconfirmed
from comfy_test.runner.levels.exercise.samples import STEM
from comfy_test.runner.levels.exercise.schedule import MOST_TRIES, Scheduler, SuspectedFault
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.controls import with_other_inputs
from comfy_test.runner.verdict.evidence import Control, Evidence
from comfy_test.runner.verdict.policy import ruling_on

FOLDER = "exercise"
PASSING = f"{FOLDER}/passing"
_PROVEN = ("is-changed-stale", "shared-state-changed", "file-left-behind")
_MOST_MODES = 12
_REPRODUCE_HINTS = {
    **dict.fromkeys(("api", "subgraph"), "Post {} to /prompt to see it."),
    "twice": "Drop {} on ComfyUI, queue it, change a value and queue it again.",
}


def causes_of(session: Session, suspected_faults: Sequence[SuspectedFault]) -> list[list[SuspectedFault]]:
    """Group suspected faults by their cause, the worst first, and leave out those that an earlier level reported."""
    codes = ("function-missing", "constructor-failed", "is-changed-signature")
    called_wrongly = {found.node for found in session.reported if found.code in codes}
    groups: dict[object, list[SuspectedFault]] = {}
    ranked = sorted(suspected_faults, key=lambda each: (ruling_on(each.found) != "error", not needs_confirming(each)))
    plain = {each.found.cause for each in ranked if not each.lacks_control}
    controlled = {(_cause(each.found), each.found.node) for each in ranked if not each.lacks_control}
    for each in ranked:
        found, shared = each.found, each.found.cause if isinstance(each.found.cause, SharedCause) else None
        own = shared.own if shared else found.cause
        # An ordinary input shows the fault better than an odd one, and so does a shipped workflow.
        is_known = own and (not session.is_new(replace(found, cause=own)) or (shared and own in plain))
        if is_known or (found.node in called_wrongly and not found.file):
            continue
        if not each.lacks_control:
            groups.setdefault(shared.kind if shared else _cause(found), []).append(each)
        elif (key := (_cause(found), found.node)) not in controlled:  # Another node's run can't be its control.
            groups.setdefault((key, "lacks its control"), []).append(each)
    return list(groups.values())


def needs_confirming(suspect: SuspectedFault) -> bool:
    """Return whether a fault is worth a fresh server. A note is not, and nor is a fault that has its proof."""
    return ruling_on(suspect.found) != "note" and suspect.found.code not in _PROVEN


def confirmed(session: Session, scheduler: Scheduler, group: list[SuspectedFault]) -> Iterator[Evidence]:
    """Retry the suspected faults that share a cause on a fresh server, and yield their evidence if one repeats.

    A fault that repeats on a fresh server can't come from what other nodes had done to the server. If the retry runs
    out of time, yield a note instead.
    """
    for batch in batches(dict.fromkeys(each.case.node.name for each in group), session.job.config.ignore):
        own = [each for each in group if each.case.node.name in batch]
        tries = ((each, _repeated(scheduler, each)) for each in own[:MOST_TRIES])
        one, outcome = next((pair for pair in tries if pair[1] != "changed"), (own[0], "changed"))
        if outcome == "untried":
            yield unconfirmed(one.found, one.case)
        elif outcome == "same":
            found = _with_example(session, scheduler, one)
            if found.code in ("return-mismatch", "wrong-shape") and ruling_on(found) == "error":
                found = replace(found, with_other_input=_in_other_modes(scheduler, one.case))
                # An empty value holds the place of an unused output on purpose. A tuple that is too short does not.
                if found.code == "wrong-shape" and found.with_other_input == "changed":
                    found = replace(found, effect="harmless")
            yield found
            others = (each.found for each in own if each.found.node != found.node)
            yield from (replace(found, node=o.node, message=o.message, file=o.file, line=o.line) for o in others)


def keep_passing(session: Session, scheduler: Scheduler, faulty: set[str | None], with_pictures: bool) -> None:
    """Save a workflow for each node that ran to its end and is not in `faulty`."""
    for name, tried in scheduler.tried.items():
        if tried.base and name not in faulty:
            graph = scheduler.graph_to_keep(tried.base, with_pictures)
            # A workflow gets a stand-in only for an image, a video or an audio file that it names.
            if not re.search(rf'/{STEM}|{STEM}\.(txt|json)"', json.dumps(graph.prompt)):
                write_workflow(session, PASSING, name, graph.for_a_plain_comfyui())


def file_stem(node: str) -> str:
    """Return a name for the files about a node, which is safe on every system."""
    return "-".join(re.findall(r"\w+", node))[:60] or "node"


def write_workflow(session: Session, folder: str, node: str, graph: Json) -> str:
    """Save a graph under an unused name based on the node's. Return its path relative to the lane's folder."""
    stem, root = file_stem(node), Path(session.job.places.output)
    (root / folder).mkdir(parents=True, exist_ok=True)
    taken = {file.name.casefold() for file in (root / folder).iterdir()} | {"results.json"}
    names = (f"{stem}-{number}.json" if number > 1 else f"{stem}.json" for number in count(1))
    path = f"{folder}/{next(name for name in names if name.casefold() not in taken)}"
    text = json.dumps(graph, indent=1, ensure_ascii=False)
    (root / path).write_text(session.masked(text), "utf-8")
    return path


def _repeated(scheduler: Scheduler, one: SuspectedFault) -> Control:
    """Run a suspected fault's case again, and return whether the fault repeats. `untried` means out of time."""
    if not needs_confirming(one):
        return "same"
    if one.lacks_control and scheduler.seconds_left <= 0:
        return "untried"
    case = (one.lacks_control and at_the_usual_size(one.case)) or one.case
    # A hang is judged by the time limit that it first missed. No other fault may be lost to a short limit.
    result, verdict = scheduler.attempt(case, afresh=True, full_time=one.found.code != "node-hangs")
    if _cause(one.found) in map(_cause, verdict.evidence):
        return "same"
    return "untried" if result.ending == "hung" else "changed"


def _in_other_modes(scheduler: Scheduler, faulty: Case) -> Control | None:
    """Run the control for outputs that a case leaves absent or empty. If another mode fills them, that may be meant.

    Return None if the case has another kind of bad output.
    """
    unused = {each.name for each in faulty.node.inputs}  # These inputs have been in no run that came to an end.

    def gaps(case: Case) -> set[tuple[int, ...]] | None:
        result, _ = scheduler.attempt(case, afresh=True)
        own = [fault for fault in result.faults if fault.node == case.node.name and not fault.tolerated]
        if not (own or result.has_run):
            return None
        unused.difference_update(case.values, case.links)
        return {fault.left_out for fault in own}

    if not (first := gaps(faulty)) or () in first:
        return None
    modes = [*islice(scheduler.other_modes(faulty), _MOST_MODES), faulty]
    result = with_other_inputs(modes, lambda case: None if (now := gaps(case)) is None else now == first)
    return "untried" if result == "same" and unused else result


def _with_example(session: Session, scheduler: Scheduler, one: SuspectedFault) -> Evidence:
    graph, found = scheduler.input_sources.graph(one.case, pictures=True), one.found
    path = write_workflow(session, FOLDER, one.case.node.name, graph.for_a_plain_comfyui())
    hint = f"{found.hint} {_REPRODUCE_HINTS.get(one.case.way, 'Drop {} on ComfyUI to see it.').format(path)}"
    if graph.offer:
        hint += " Its loaders name the usual files of the family that was tried."
    return replace(found, hint=hint, example=path, cause=_cause(found))


def _cause(found: Evidence) -> Hashable:
    return found.cause or (found.code, found.node)
