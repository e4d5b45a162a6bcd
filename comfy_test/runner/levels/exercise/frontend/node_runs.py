"""Runs a node from the page, so that its script gets the node's real results: at the top, and in a subgraph."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from comfy_test.model.browser import NodeRun, RunNode
from comfy_test.model.workflow import Json
from comfy_test.runner.levels.exercise.frontend.suspects import Suspect, errors_in
from comfy_test.runner.server.page import Page
from comfy_test.runner.verdict.evidence import Evidence

_SUBGRAPH_HINT = (
    "In a subgraph, a node's id in messages is such as `7:1`, which `app.graph.getNodeById` does not find. "
    "Return the result under `ui`, and show it in `onExecuted`."
)


def run_faults(node: str, prompt: Json, in_subgraph: bool, page: Page) -> Iterator[Suspect]:
    """Yield what goes wrong when a node is run from the page. `prompt` is a graph in which the node has passed."""
    top = page.sidecar.ask("/run-node", RunNode(node=node, prompt=prompt), NodeRun)
    yield from _thrown(page, node, top)
    if len(top.widgets) > 2 and all(earlier < later for earlier, later in pairwise(top.widgets)):
        message = f"{node} gains widgets each time that it runs: {', '.join(map(str, top.widgets))}."
        hint = "In `onExecuted`, reuse or remove the widgets of the last run."
        yield Suspect(Evidence("js-loses-state", message, hint, node=node, cause="widgets of runs"), top.graph)
    if not (in_subgraph and top.reacted):
        return
    inner = page.sidecar.ask("/run-node", RunNode(node=node, prompt=prompt, in_subgraph=True), NodeRun)
    thrown = _thrown(page, node, inner)
    yield from thrown
    if inner.has_run and not inner.reacted and not thrown:
        message = f"{node} shows its result after a run, but not when it is in a subgraph."
        file, line = page.scripts.place_of(r"graph\??\.(getNodeById|_nodes)")
        found = Evidence("js-loses-state", message, _SUBGRAPH_HINT, node=node, cause="result in a subgraph")
        if file:  # Without such a line, the frontend itself may have kept the result from the node.
            yield Suspect(replace(found, file=file, line=line), inner.graph)


def _thrown(page: Page, node: str, run: NodeRun) -> list[Suspect]:
    # The probe's observations of the node itself were judged when it first ran.
    own = (each for each in errors_in(page) if each.owner == "pack" and each.code.startswith(("js-", "route-")))
    marked = (replace(each, node=node, input="generated", effect=each.effect or "stopped") for each in own)
    return [Suspect(each, run.graph) for each in marked]
