"""The rule for `message` listeners, which receive the messages of every frame, including those of other packs."""

from __future__ import annotations

from collections.abc import Iterator

from comfy_test.analysis.javascript.language.literals import accessed, targets
from comfy_test.analysis.javascript.language.scopes import parameters
from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node
from comfy_test.analysis.javascript.language.values import function_of, global_path, text
from comfy_test.analysis.javascript.rules.rule import Hit, Pack

_SENDER = ("source", "origin")
_MOST_STEPS = 32


def unguarded_listeners(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each `message` listener on `window` that is not seen to check the sender."""
    known: dict[Node, tuple[bool, list[Node]]] = {}
    for node, handler in _handlers(script):
        function = function_of(handler)
        if function is None:
            yield node, "Listens for `message` with a handler that can't be found, so no check of the sender is seen."
        elif not any(_checks_sender(event, known) for event in parameters(function)[:1]):
            yield (
                node,
                "The `message` handler checks neither `source` nor `origin`, so it accepts any frame's messages.",
            )


def _handlers(script: Script) -> Iterator[tuple[Node, Node]]:
    for call in script.calls("addEventListener"):
        handler = call.node.argument(1)
        if handler and global_path(call.callee) == ("addEventListener",) and text(call.node.argument(0)) == "message":
            yield call.node, handler
    for write in script.writes:
        if write.key == "onmessage" and write.value and write.value.type != "null" and global_path(write.owner) == ():
            yield write.node, write.value


def _checks_sender(event: Node, known: dict[Node, tuple[bool, list[Node]]]) -> bool:
    """Return whether the event's sender is read, in the handler or in any code that the event is passed to."""
    waiting = [event]
    for pattern in waiting:
        if pattern not in known:
            known[pattern] = _follow(pattern)
        reads, onward = known[pattern]
        if reads:
            return True
        waiting.extend(onward[: _MOST_STEPS - len(waiting)])
    return False


def _follow(pattern: Node) -> tuple[bool, list[Node]]:
    """Return whether a pattern that takes the event reads its sender, and the patterns that it passes it to."""
    onward: list[Node | None] = []
    for name, keys in targets(pattern):
        if keys and keys[0] in _SENDER:
            return True, []
        for use in name.binding.uses if name.binding and keys == () else ():
            parent = use.parent
            if parent is None or use is name:
                continue
            if use.role == "object" and accessed(parent) in _SENDER:
                return True, []
            if parent.type == "variable_declarator" and use.role == "value":
                onward.append(parent.get("name"))
            elif parent.type == "arguments" and parent.parent and (callee := function_of(parent.parent.children[0])):
                passed = zip(parent.children[:_MOST_STEPS], parameters(callee), strict=False)
                onward.extend(parameter for argument, parameter in passed if argument is use)
    return False, list(filter(None, onward))
