"""Rules for names that the whole page shares, and that must therefore start with the pack's namespace."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from comfy_test.analysis.javascript.language.literals import COMPUTED
from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node
from comfy_test.analysis.javascript.language.values import UNKNOWN, global_path, member, origins, text
from comfy_test.analysis.javascript.rules.rule import Hit, Pack, quoted

_STORAGES = (("localStorage",), ("sessionStorage",))
_OTHER_WINDOWS = (("contentWindow",), ("source",))


def extensions(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each extension name that is outside the pack's namespace."""
    calls = (call.node for call in script.calls("registerExtension") if global_path(call.receiver) == ("app",))
    names = ((call, member(call.argument(0), "name")) for call in calls)
    return _outside(pack, "extension name", ((call, text(name)) for call, name in names))


def custom_elements(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each custom element whose name is outside the pack's namespace."""
    calls = (call.node for call in script.calls("define") if global_path(call.receiver) == ("customElements",))
    return _outside(pack, "custom element", ((call, text(call.argument(0))) for call in calls))


def message_types(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each message that is posted to a window with a `type` outside the pack's namespace."""
    # Only the pack itself listens to a worker or a port, but every pack can listen to a window.
    calls = (call.node for call in script.calls("postMessage") if _posts_to_window(call.callee, call.receiver))
    return _outside(pack, "message type", ((call, text(member(call.argument(0), "type"))) for call in calls))


def storage_keys(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each write to local or session storage whose key is outside the pack's namespace."""
    calls = (call.node for call in script.calls("setItem", "removeItem") if global_path(call.receiver) in _STORAGES)
    keys = [(call, text(call.argument(0))) for call in calls]
    keys += [
        (write.node, text(write.node.get("index")) if write.key == COMPUTED else write.key)
        for write in script.writes
        if global_path(write.owner) in _STORAGES
    ]
    return _outside(pack, "storage key", keys)


def broadcast_channels(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each BroadcastChannel whose name is outside the pack's namespace."""
    calls = (
        call.node for call in script.calls("BroadcastChannel") if global_path(call.callee) == ("BroadcastChannel",)
    )
    return _outside(pack, "broadcast channel", ((call, text(call.argument(0))) for call in calls))


def _posts_to_window(callee: Node, receiver: Node | None) -> bool:
    if (path := global_path(callee)) and path[:-1] in ((), ("parent",), ("top",), ("opener",)):
        return True
    return any(value.keys[-1:] in _OTHER_WINDOWS for value in origins(receiver))


def _outside(pack: Pack, what: str, names: Iterable[tuple[Node, str]]) -> Iterator[Hit]:
    for node, name in names:
        if not name.startswith(UNKNOWN) and pack.namespaces.excludes(name):
            yield node, f"The {what} {quoted(name)} is outside the pack's namespace."
