"""Adds each node in the frontend, draws it, saves it, loads it again and removes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from comfy_test.errors import ServerError
from comfy_test.model.browser import HandledNode, HandledNodes, HandleNodes
from comfy_test.model.finding import Finding, finding, listed
from comfy_test.runner.levels.exercise.definitions import definition_of
from comfy_test.runner.levels.exercise.evidence import FOLDER, write_workflow
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Session

_AT_A_TIME = 25


def handle_each(session: Session, runtime: Runtime, nodes: Sequence[str]) -> Iterator[Finding]:
    """Add, draw, edit, save, reload and remove each node in the frontend, and yield the findings.

    Several nodes are tested at once, because loading a graph is slow. A node with a problem is then tested alone.
    """
    for at in range(0, len(nodes), _AT_A_TIME):
        some = nodes[at : at + _AT_A_TIME]
        try:
            handled, thrown = _handled(session, runtime, some)
            suspects = some if thrown else [each.node for each in handled if each.errors or each.changed]
        except PageFaultError:
            runtime.page().needs_reopening = True
            suspects = some
        for node in suspects:
            try:
                handled, thrown = _handled(session, runtime, [node])
                yield from (found for each in handled for found in _judged(session, runtime, each, thrown))
            except (PageFaultError, ServerError) as error:
                found = runtime.explain(error, f"while {node} was in the frontend")
                yield found.model_copy(update={"node": node, "message": f"{found.message} That was with {node}."})


def _handled(session: Session, runtime: Runtime, nodes: Sequence[str]) -> tuple[tuple[HandledNode, ...], list[Finding]]:
    """Test nodes in the page. Return their results, and new errors that scripts threw outside any step."""
    page = runtime.page()
    handled = page.sidecar.ask("/handle-nodes", HandleNodes(nodes=tuple(nodes)), HandledNodes).nodes
    thrown: list[Finding] = []
    page.listen(report=thrown.append)
    return handled, [found for found in thrown if _is_new(session, found)]


def _judged(session: Session, runtime: Runtime, handled: HandledNode, thrown: list[Finding]) -> Iterator[Finding]:
    node = handled.node
    # Loading again also removes the node.
    steps = sorted(handled.errors.items(), key=lambda step: step[0] == "loaded again")
    found = [
        *(runtime.scripts.thrown(stack, f"as {node} is {step}", None, exact=True) for step, stack in steps),
        *thrown,
    ]
    # A script may keep its own state in a blank field. Only a value that was there can be lost.
    lost = any(each.before != '""' for each in handled.changed)
    if lost and not any(one.code == "js-breaks-reload" and one.node == node for one in session.reported):
        values = listed(f"`{each.widget}` {each.before[:40]} -> {each.after[:40]}" for each in handled.changed)
        message = f"After {node} is saved and loaded again, it has different values: {values}."
        hint = "Check what the pack's scripts do to the node's widgets as it loads. Values are saved by position."
        found.append(finding("error", "js-breaks-reload", message, hint))
    # A loader with no files to list differs from what its users have, so it gets only a warning.
    bare = any(one.kind == "COMBO" and not one.choices for one in definition_of(node, runtime.definitions[node]).inputs)
    for one in found:
        if one and _is_new(session, one):
            path = write_workflow(session, FOLDER, node, handled.graph)
            update = {"node": node, "example": path, "hint": f"{one.hint} {path} holds the node."}
            if bare:
                update |= {"severity": "warning", "message": f"{one.message} ({node} has no file to list here.)"}
            yield one.model_copy(update=update)


def _is_new(session: Session, found: Finding) -> bool:
    return not found.file or all((found.file, found.line) != (old.file, old.line) for old in session.reported)
