"""Turns suspected faults into findings: one for each cause, confirmed on a fresh server, with an example workflow."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from comfy_test.model.finding import Finding, batches, listed
from comfy_test.model.workflow import Json
from comfy_test.runner.levels.exercise.samples import STEM
from comfy_test.runner.levels.exercise.schedule import Scheduler, SuspectedFault
from comfy_test.runner.session import Session

FOLDER = "exercise"
PASSING = f"{FOLDER}/passing"
_MOST_TRIES = 2
_NO_MODULE = re.compile(r"No module named '(\w+)'")
_PER_NODE_CODES = ("return-mismatch", "wrong-shape", "wrong-dtype", "nan-output", "node-hangs")
_REPRODUCE_HINTS = {
    **dict.fromkeys(("api", "subgraph"), "Post {} to /prompt to see it."),
    "twice": "Drop {} on ComfyUI, queue it, change a value and queue it again.",
}


def causes_of(session: Session, suspected_faults: Sequence[SuspectedFault]) -> list[list[SuspectedFault]]:
    """Group suspected faults by their cause, and leave out those that an earlier level has reported."""
    known = {_cause(found) for found in session.reported}
    called_wrongly = {
        found.node for found in session.reported if found.code in ("function-missing", "constructor-failed")
    }
    modules = " ".join(found.message for found in session.reported if found.code == "undeclared-python-dep")
    groups: dict[object, list[SuspectedFault]] = {}
    for each in suspected_faults:
        module = _NO_MODULE.search(each.found.message)
        reported = (module and re.search(rf"\b{module[1]}\b", modules)) or (
            each.found.node in called_wrongly and not each.found.file
        )
        if _cause(each.found) not in known and not reported:
            groups.setdefault(_cause(each.found), []).append(each)
    return [sorted(group, key=lambda each: each.found.severity != "error") for group in groups.values()]


def confirmed(session: Session, scheduler: Scheduler, group: list[SuspectedFault]) -> Iterator[Finding]:
    """Retry the suspected faults that share a cause on a fresh server, and yield a finding if one repeats.

    A fault that repeats on a fresh server can't come from what other nodes had done to the server.
    """
    nodes = dict.fromkeys(each.case.node.name for each in group)
    for batch in batches(nodes, session.job.config.ignore):
        for each in [each for each in group if each.case.node.name in batch][:_MOST_TRIES]:
            if _reproduces(scheduler, each):
                yield _with_example(session, scheduler, each, [node for node in batch if node != each.case.node.name])
                break


def keep_passing(session: Session, scheduler: Scheduler, faulty: set[str | None], with_pictures: bool) -> None:
    """Save a workflow for each node that ran to its end and is not in `faulty`."""
    for name, tried in scheduler.tried.items():
        if tried.base and name not in faulty:
            graph = scheduler.graph_to_keep(tried.base, with_pictures)
            # A workflow gets a stand-in only for an image, a video or an audio file that it names.
            if not re.search(rf'/{STEM}|{STEM}\.(txt|json)"', json.dumps(graph.prompt)):
                write_workflow(session, PASSING, name, graph.for_a_plain_comfyui())


def write_workflow(session: Session, folder: str, node: str, graph: Json) -> str:
    """Save a graph under an unused name based on the node's. Return its path relative to the lane's folder."""
    stem = "-".join(re.findall(r"\w+", node))[:60] or "node"
    root = Path(session.job.places.output)
    (root / folder).mkdir(parents=True, exist_ok=True)
    taken = {file.name.casefold() for file in (root / folder).iterdir()} | {"results.json"}
    names = (f"{stem}-{number}.json" if number > 1 else f"{stem}.json" for number in count(1))
    path = f"{folder}/{next(name for name in names if name.casefold() not in taken)}"
    text = json.dumps(graph, indent=1, ensure_ascii=False)
    (root / path).write_text(session.masked(text), "utf-8")
    return path


def _reproduces(scheduler: Scheduler, one: SuspectedFault) -> bool:
    if one.found.code == "is-changed-stale":  # Finding this fault already took four runs.
        return True
    return _cause(one.found) in map(_cause, scheduler.attempt(one.case, afresh=True)[1].findings)


def _with_example(session: Session, scheduler: Scheduler, one: SuspectedFault, others: list[str]) -> Finding:
    graph, found = scheduler.input_sources.graph(one.case, pictures=True), one.found
    path = write_workflow(session, FOLDER, one.case.node.name, graph.for_a_plain_comfyui())
    hint = f"{found.hint} {_REPRODUCE_HINTS.get(one.case.way, 'Drop {} on ComfyUI to see it.').format(path)}"
    if graph.has_tiny_models:
        hint += " Choose any SD 1.5 checkpoint in it."
    message = f"{found.message.rstrip('.')}. The same goes for {listed(others)}." if others else found.message
    return found.model_copy(update={"message": message, "hint": hint, "example": path})


def _cause(found: Finding) -> object:
    """Return a key that is equal for findings with the same cause.

    A line that raises is one cause, whichever nodes lead to it. A bad output or a hang belongs to its node.
    """
    if module := _NO_MODULE.search(found.message):
        return module[1]
    if found.detail and found.file and found.code not in _PER_NODE_CODES:
        return found.file, found.line
    return found.code, found.node
