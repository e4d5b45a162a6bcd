"""Runs editing sessions on the pack's nodes, and finds the node behind each error and each loss."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from comfy_test.errors import ServerError
from comfy_test.model.browser import EditedNode, EditedNodes, EditNodes, Look
from comfy_test.model.workflow import Json
from comfy_test.runner.levels.exercise.definitions import definition_of
from comfy_test.runner.levels.exercise.frontend.suspects import Repeat, Suspect, errors_in
from comfy_test.runner.levels.exercise.secret_widgets import secret_widgets_of
from comfy_test.runner.server.page import Page
from comfy_test.runner.server.page_control import reload_evidence
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence, InputKind

_AT_A_TIME = 28
"""How many of the pack's nodes share one editing session. With `_CORE_NODES`, they fill the 30 places in view."""
_CORE_NODES = ("KSampler", "CLIPTextEncode")
"""Nodes of ComfyUI's own that go through each session too. What they lose is no fault of one of the pack's nodes."""
_HINTS = {
    "values": "The frontend builds the node again from its saved state. Don't reset a widget after `onConfigure`.",
    "links": "Don't add or remove sockets while the frontend restores the node. Do it in `onAfterGraphConfigured`.",
    "size": "Set the size only for a new node, or only raise it to `computeSize()`.",
    "growth": "Add to the node only when it is new. A restored node already has what was saved.",
    "inputs": "In a subgraph, a node is not in `app.graph`, and its id in the prompt is such as `7:1`.",
}


class Editor:
    """Edits nodes under one renderer, and remembers what each node starts with."""

    def __init__(self, session: Session, runtime: Runtime) -> None:
        self._session, self._runtime = session, runtime
        self.deadline = math.inf
        self.sent: dict[str, Json] = {}
        """For each node, the values that the frontend sends for its widgets."""
        self.looks: dict[str, Look] = {}
        self.unsaved_secrets: dict[str, tuple[str, ...]] = {}
        self.untried: set[str] = set()
        self._plain: set[str] = set()
        self._settled_causes: set[Hashable] = set()

    def edit_each(self, nodes: Sequence[str]) -> Iterator[Suspect]:
        """Yield the suspected faults of an editing session for each node. Nodes share one, as loading is slow."""
        for at in range(0, len(nodes) or 1, _AT_A_TIME):
            yield from self._search(nodes[at : at + _AT_A_TIME])

    def scripted(self, nodes: Sequence[str] = _CORE_NODES) -> list[str]:
        """Return those of `nodes` that a script may have changed. The default is two of ComfyUI's own nodes.

        A node counts as unchanged only if its editing session showed no script's function or element, and no hidden
        widget.
        """
        return [node for node in nodes if node not in self._plain]

    def _search(self, nodes: Sequence[str], is_first: bool = True) -> Iterator[Suspect]:
        """Yield the suspects of one session. If a fault names no node, split the nodes to find the one behind it."""
        if time.monotonic() > self.deadline:
            self.untried |= {*nodes}
            return
        suspects, was_cut_short = self._new_suspects(nodes)
        nameless = [each for each in suspects if not each.found.node and each.found.code != "core-feature-broken"]
        yield from self._settled([each for each in suspects if each not in nameless])
        if len(nodes) > 1 and (was_cut_short or self._unsettled(nameless)):
            faults = self._unsettled(nameless)
            likely = self._named_above(faults[0].found, nodes) if faults and is_first else None
            first = [likely] if likely else nodes[: len(nodes) // 2]
            yield from self._search(first, is_first=False)
            if was_cut_short or self._unsettled(nameless):
                yield from self._search([node for node in nodes if node not in first], is_first=False)
        # A fault that no part of the nodes has shown is reported with no node, as it may take two nodes to show it.
        yield from self._settled(self._unsettled(nameless))

    def _new_suspects(self, nodes: Sequence[str]) -> tuple[list[Suspect], bool]:
        """Run one session. Return its suspects that have not been reported yet, and whether it ended early."""
        try:
            suspects, was_cut_short = self._session_on(nodes, self._runtime.page())
        except (PageFaultError, ServerError) as error:
            fault = self._runtime.explain(error, "while nodes were edited in the frontend")
            node = nodes[0] if len(nodes) == 1 else None
            message = f"{fault.message} That was with {node}." if node else fault.message
            if fault.code == "frontend-hangs":  # Many nodes at once may just be too slow for this machine.
                fault = replace(fault, cause="hangs in an editing session", doubtful=len(nodes) > 1)
            suspects, was_cut_short = [Suspect(replace(fault, node=node, message=message))], True
        return [each for each in suspects if self._session.is_new(each.found)], was_cut_short

    def _settled(self, suspects: list[Suspect]) -> list[Suspect]:
        """Record that the causes of these suspects need no further search, and return the suspects."""
        self._settled_causes |= {each.found.cause for each in suspects} - {None}
        return suspects

    def _unsettled(self, suspects: list[Suspect]) -> list[Suspect]:
        return [each for each in suspects if each.found.cause not in self._settled_causes]

    def _named_above(self, found: Evidence, nodes: Sequence[str]) -> str | None:
        """Return the node whose name comes last in a script before the line that throws."""
        source = self._session.source
        above = (
            "\n".join(source.text(found.file).split("\n")[: found.line])
            if found.file and found.file in source.files
            else ""
        )
        return max((node for node in nodes if node in above), key=above.rfind, default=None)

    def _session_on(self, nodes: Sequence[str], page: Page) -> tuple[list[Suspect], bool]:
        """Return the suspects of one session, and whether it ended early."""
        definitions = self._runtime.definitions
        secrets = {node: secret_widgets_of(definition_of(node, definitions[node])) for node in nodes}
        edited = page.sidecar.ask("/edit-nodes", EditNodes(nodes=(*nodes, *_CORE_NODES), secrets=secrets), EditedNodes)
        for each in edited.nodes if page.options.with_scripts else ():
            if each.look and not (each.look.is_scripted or each.look.hidden):
                self._plain.add(each.node)
            if each.look and each.node in nodes:
                self.sent[each.node], self.looks[each.node] = each.values, each.look
                self.unsaved_secrets[each.node] = each.unsaved_secrets
        thrown = [*self._thrown(page, edited), *errors_in(page)]
        alone, failure = nodes[0] if len(nodes) == 1 else None, edited.failure
        thrown += _thrown_at(page, alone, failure.step, failure.error) if failure else ()
        thrown = [replace(one, node=None if one.node in _CORE_NODES else one.node or alone) for one in thrown]
        repeat = Repeat(tuple(nodes), partial(self._again, nodes))
        suspects = [(one, repeat if one.owner == "unknown" else None) for one in thrown]
        suspects += ((one, repeat) for one in self._losses(edited.nodes))
        found = [Suspect(self._with_doubt(one), _part_of(edited.graph, one.node), again) for one, again in suspects]
        return found, failure is not None

    def _again(self, nodes: Sequence[str], page: Page) -> list[Suspect]:
        return self._session_on(nodes, page)[0]

    def press_buttons(self, nodes: Sequence[str], page: Page) -> Iterator[Suspect]:
        """Yield what throws when the buttons of newly added nodes are pressed."""
        nodes = [node for node in nodes if node not in self.looks or self.looks[node].has_buttons]
        for at in range(0, len(nodes), _AT_A_TIME):
            asked = EditNodes(nodes=tuple(nodes[at : at + _AT_A_TIME]))
            pressed = page.sidecar.ask("/press-buttons", asked, EditedNodes)
            # A button may rightly ask its user to fill in the node first, and a route may refuse the blank node.
            for found in (*self._thrown(page, pressed), *errors_in(page)):
                if found.owner == "pack" and found.code != "js-alert":
                    kind: InputKind = "blank" if found.code == "route-raised" else "generated"
                    yield Suspect(
                        replace(found, input=kind, effect=found.effect or "stopped"), _part_of({}, found.node)
                    )

    def _thrown(self, page: Page, edited: EditedNodes) -> Iterator[Evidence]:
        for each in edited.nodes:
            for step, stack in each.errors.items():
                yield from _thrown_at(page, each.node, step, stack)

    def _at_its_resizing(self, lost: Evidence) -> Evidence:
        """Return the evidence for a lost size with the line that sets a size, in a script that names the node."""
        node = str(lost.node)
        file, line = self._runtime.scripts.place_of(r"(\.size\s*=|\.setSize\??\.?\().*computeSize", near=node)
        return replace(lost, file=file, line=line) if file and node in self._session.source.text(file) else lost

    def _losses(self, edited: Sequence[EditedNode]) -> Iterator[Evidence]:
        of_core = {loss.kind for each in edited if each.node in _CORE_NODES for loss in each.losses}
        for each in edited:
            # A script may keep its own state in a blank field. Only a value that was there can be lost.
            changed = each.changed if any(value.before != '""' for value in each.changed) else ()
            found = list(reload_evidence(self._session, changed))
            # Most steps build the node again, so the first step that loses something stands for the others.
            for kind, loss in {loss.kind: loss for loss in reversed(each.losses)}.items():
                if not (kind == "values" and changed) and (each.node in _CORE_NODES or kind not in of_core):
                    message = f"After {each.node} is {loss.step}, it {loss.text}."
                    lost = Evidence("js-loses-state", message, _HINTS[kind], node=each.node, cause=kind)
                    found.append(self._at_its_resizing(lost) if kind == "size" else lost)
            for one in found:
                message = f"With the pack's scripts, ComfyUI's own nodes are affected. {one.message}"
                is_core = each.node in _CORE_NODES
                cause = (one.cause, each.node)
                yield (
                    replace(one, code="core-feature-broken", message=message, node=None, cause=cause)
                    if is_core
                    else one
                )

    def _with_doubt(self, found: Evidence) -> Evidence:
        """Mark the evidence about a loader with no files to list, which differs from what its users have."""
        if not found.node or found.node not in self._runtime.definitions:
            return found
        inputs = definition_of(found.node, self._runtime.definitions[found.node]).inputs
        if not any(one.kind == "COMBO" and not one.choices for one in inputs):
            return found
        return replace(found, message=f"{found.message} ({found.node} has no file to list here.)", doubtful=True)


def _thrown_at(page: Page, node: str | None, step: str, stack: str) -> Iterator[Evidence]:
    if found := page.scripts.thrown(stack, f"as {node or 'a node'} is {step}", None):
        # Most workflows have no subgraph.
        yield replace(found, node=node, effect="tolerated" if "subgraph" in step else found.effect)


def _part_of(graph: Json, node: str | None) -> Json:
    """Return the part of a saved graph that is one node and those that it is linked to, or else the bare node."""
    if node is None:
        return graph
    if not (own := {each["id"] for each in graph.get("nodes", ()) if each["type"] == node}):
        return {"nodes": [{"id": 1, "type": node, "pos": [100, 100]}], "links": [], "version": 0.4}
    links = [link for link in graph["links"] if link[1] in own or link[3] in own]
    kept = own | {end for link in links for end in (link[1], link[3])}
    return graph | {"nodes": [each for each in graph["nodes"] if each["id"] in kept], "links": links}
