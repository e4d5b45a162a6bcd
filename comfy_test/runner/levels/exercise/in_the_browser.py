"""Adds each node in the frontend, draws it, saves it, loads it again and removes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from comfy_test.errors import ServerError
from comfy_test.model.browser import HandledNode, HandledNodes, HandleNodes
from comfy_test.model.workflow import Json
from comfy_test.runner.levels.exercise.confirmation import FOLDER, write_workflow
from comfy_test.runner.levels.exercise.definitions import definition_of
from comfy_test.runner.server.page import Page
from comfy_test.runner.server.page_control import reload_evidence, without_scripts
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence

_AT_A_TIME = 25


class NodeHandler:
    """Tests nodes in the frontend, and remembers the values that their widgets start with."""

    def __init__(self, session: Session, runtime: Runtime) -> None:
        self._session, self._runtime = session, runtime
        self.sent: dict[str, Json] = {}
        """For each node, the values that the frontend sends for its widgets."""
        self._graphs: dict[str, Json] = {}

    def handle_each(self, nodes: Sequence[str]) -> None:
        """Add, draw, edit, save, reload and remove each node, and report the faults.

        Several nodes are tested at once, because loading a graph is slow. A node with a problem is then tested alone.
        """
        runtime = self._runtime
        found: list[Evidence] = []
        for at in range(0, len(nodes), _AT_A_TIME):
            some = nodes[at : at + _AT_A_TIME]
            try:
                handled, thrown = self._handled(runtime.page(), some)
                suspects = some if thrown else [each.node for each in handled if each.errors or each.changed]
            except PageFaultError:
                runtime.page().needs_reopening = True
                suspects = some
            for node in suspects:
                try:
                    found += self._alone(runtime.page(), node)
                except (PageFaultError, ServerError) as error:
                    fault = runtime.explain(error, f"while {node} was in the frontend")
                    found.append(replace(fault, node=node, message=f"{fault.message} That was with {node}."))
        found = [each for each in found if self._session.is_new(each)]
        unproven = [each for each in found if each.owner == "unknown" or each.code == "js-breaks-reload"]
        again = list(dict.fromkeys(str(each.node) for each in unproven))
        found = [each for each in found if each not in unproven]
        found += without_scripts(runtime, unproven, lambda page: (one for n in again for one in self._alone(page, n)))
        self._session.report_all(self._with_examples(found))

    def _handled(self, page: Page, nodes: Sequence[str]) -> tuple[tuple[HandledNode, ...], list[Evidence]]:
        """Test nodes in the page. Return their results, and the new evidence from outside any step."""
        handled = page.sidecar.ask("/handle-nodes", HandleNodes(nodes=tuple(nodes)), HandledNodes).nodes
        if page.options.with_scripts:
            self.sent |= {each.node: each.values for each in handled}
            self._graphs |= {each.node: each.graph for each in handled}
        thrown: list[Evidence] = []
        page.listen(report=thrown.append)
        return handled, [each for each in (*thrown, *page.take_unowned()) if self._session.is_new(each)]

    def _alone(self, page: Page, node: str) -> Iterator[Evidence]:
        handled, thrown = self._handled(page, [node])
        # Loading again also removes the node.
        steps = sorted((step for each in handled for step in each.errors.items()), key=lambda s: s[0] == "loaded again")
        found = [page.scripts.thrown(stack, f"as {node} is {step}", None) for step, stack in steps]
        # A script may keep its own state in a blank field. Only a value that was there can be lost.
        changed = [value for each in handled for value in each.changed]
        found += reload_evidence(self._session, changed) if any(value.before != '""' for value in changed) else ()
        # A loader with no files to list differs from what its users have.
        inputs = definition_of(node, self._runtime.definitions[node]).inputs
        is_bare = any(one.kind == "COMBO" and not one.choices for one in inputs)
        for one in filter(None, [*found, *thrown]):
            message = f"{one.message} ({node} has no file to list here.)" if is_bare else one.message
            yield replace(one, node=node, message=message, doubtful=is_bare)

    def _with_examples(self, every: Sequence[Evidence]) -> Iterator[Evidence]:
        paths: dict[object, str] = {}
        for found in every:
            if (graph := self._graphs.get(found.node or "")) and self._session.is_new(found):
                if (key := found.cause or found) not in paths:
                    paths[key] = write_workflow(self._session, FOLDER, str(found.node), graph)
                yield replace(found, example=paths[key], hint=f"{found.hint} {paths[key]} holds the node.")
            else:
                yield found
