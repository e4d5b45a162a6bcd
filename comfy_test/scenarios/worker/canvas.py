"""`site.canvas`, with which a scenario adds, connects and edits nodes, on the canvas or under Nodes 2.0."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from playwright.sync_api import Page

from comfy_test.model.finding import listed

_MOST_NAMES = 30


def call_page(page: Page, function: str, *arguments: Any) -> Any:
    """Call a function of comfy-test's page scripts, and return its result."""
    return json.loads(page.evaluate("call => window.__comfyTest.call(...call)", [function, json.dumps(arguments)]))


def act(page: Page, action: str, *arguments: Any) -> Any:
    """Carry out an action of actions.js, and return its value. Fail the test if it names something that is absent."""
    answer = call_page(page, "act", action, *arguments)
    if unknown := answer.get("unknown"):
        raise _unknown(**unknown)
    assert "error" not in answer, f"The page could not {action}: {answer['error']}"
    return answer["value"]


def _unknown(kind: str, name: str, known: list[str]) -> AssertionError:
    nearest_first = dict.fromkeys([*get_close_matches(name, known, n=5, cutoff=0.5), *known])
    return AssertionError(
        f"There is no {kind} named '{name}'. There are: {listed(nearest_first, _MOST_NAMES) or 'none'}."
    )


@dataclass(frozen=True)
class CanvasNode:
    """A node on the canvas. Its `id` is its key in the outputs that `site.queue()` returns."""

    id: str
    type: str
    title: str
    _page: Page = field(repr=False, compare=False)

    @property
    def widgets(self) -> dict[str, Any]:
        """The values of the node's widgets, by name."""
        return dict(act(self._page, "widgets", self.id))

    def get(self, widget: str) -> Any:
        """Return a widget's value."""
        return act(self._page, "get", self.id, widget)

    def set(self, widget: str, value: Any) -> None:
        """Set a widget's value, and run the same callbacks as when a user changes it."""
        act(self._page, "set", self.id, widget, value)

    def click(self, widget: str) -> None:
        """Click the middle of a widget with the mouse."""
        point = act(self._page, "pointOf", self.id, widget)
        assert point, f"The widget '{widget}' of {self.type} is not shown, so a user can't click it."
        self._page.mouse.click(*point)
        act(self._page, "wait")

    def remove(self) -> None:
        """Remove the node from the canvas."""
        act(self._page, "remove", self.id)


class Canvas:
    """The graph that the page shows. A node, slot, widget, setting or command that does not exist fails the test."""

    def __init__(self, page: Page) -> None:
        self._page = page

    def clear(self) -> None:
        """Replace the workflow with an empty one."""
        act(self._page, "clear")

    def add_node(self, type: str, /, pos: tuple[float, float] | None = None, **widgets: Any) -> CanvasNode:
        """Add a node to the right of the others, and give its widgets the values of the keyword arguments."""
        node = CanvasNode(**act(self._page, "add", type, pos), _page=self._page)
        for name, value in widgets.items():
            node.set(name, value)
        return node

    def connect(
        self, source: CanvasNode, target: CanvasNode, output: str | None = None, input: str | None = None
    ) -> None:
        """Link an output of one node to an input of another. If a slot is not named, the first that fits is used."""
        refusal = act(self._page, "connect", source.id, target.id, output, input)
        assert not refusal, refusal

    def nodes(self, name: str | None = None) -> list[CanvasNode]:
        """Return the nodes whose type, title or id is `name`. Without a name, return all nodes."""
        every = (CanvasNode(**each, _page=self._page) for each in act(self._page, "nodes"))
        return [node for node in every if name is None or str(name) in (node.type, node.title, node.id)]

    def node(self, name: str) -> CanvasNode:
        """Return the one node that has this type, title or id."""
        if not (found := self.nodes(name)):
            raise _unknown("node", str(name), [each for node in self.nodes() for each in (node.type, node.title)])
        assert len(found) == 1, f"'{name}' fits the nodes {listed(node.id for node in found)}. Use an id, or `nodes`."
        return found[0]

    def setting(self, id: str) -> Any:
        """Return the value of one of the frontend's settings."""
        return act(self._page, "setting", id)

    def set_setting(self, id: str, value: Any) -> None:
        """Change a setting until the page is loaded again. The site's stored settings stay as they are."""
        act(self._page, "setSetting", id, value)

    def use_nodes2(self, is_on: bool = True) -> None:
        """Draw nodes with Nodes 2.0, or with the classic canvas if `is_on` is False."""
        self.set_setting("Comfy.VueNodes.Enabled", is_on)

    def command(self, id: str) -> None:
        """Run one of the frontend's commands, such as `Comfy.Undo`."""
        act(self._page, "command", id)
