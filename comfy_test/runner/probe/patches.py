"""Finds the functions and classes of ComfyUI that a pack has replaced."""

from __future__ import annotations

import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import itemgetter
from types import FunctionType, ModuleType
from typing import Any

from .channel import Channel, Record, place_of

_CODE = (FunctionType, classmethod, staticmethod, type)

Snapshot = dict[str, tuple[Any, str, Any]]
"""ComfyUI's code by dotted name. Each entry holds the module or class, the attribute's name and its value."""


def core_code(channel: Channel) -> Snapshot:
    """Return the functions, classes and methods of all of ComfyUI's modules that are imported now."""
    found: Snapshot = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and file.startswith(channel.comfyui) and not channel.in_a_pack(file):
            for key, value in _code_in(module):
                found[f"{name}.{key}"] = (module, key, value)
                if issubclass(type(value), type) and vars(value).get("__module__") == name:
                    found |= {f"{name}.{key}.{inner}": (value, inner, member) for inner, member in _code_in(value)}
    return found


def unchanged_check(snapshot: Snapshot) -> Callable[[], bool]:
    """Return a function that checks that none of ComfyUI's functions and classes in `snapshot` has been replaced.

    ComfyUI has some 20,000 of them, and the function runs after each call of a node, so it must be quick.
    """
    owners: dict[int, tuple[Any, list[str]]] = {}
    for owner, key, _ in snapshot.values():
        if key in vars(owner):
            owners.setdefault(id(owner), (vars(owner), []))[1].append(key)
    readers = [(itemgetter(*keys), names) for names, keys in owners.values()]
    before = [read(names) for read, names in readers]

    def is_unchanged() -> bool:
        with suppress(Exception):  # A name may be gone, or have a value that can't be compared.
            return [read(names) for read, names in readers] == before
        return False

    return is_unchanged


def patches_since(before: Snapshot, folder: str, channel: Channel) -> Iterator[Record]:
    """Yield a record for each function or class of ComfyUI that was replaced since the snapshot `before`."""
    for name, (owner, key, original) in before.items():
        if (now := vars(owner).get(key)) is not original and not _is_reloaded(original, now):
            yield {"target": name, "refuses": _refused(original, now), "wraps": wraps(original, now), **place_of(now)}
    # A module that the pack was the first to import is not in the snapshot. There, a function from the pack's own files
    # shows a patch.
    known = {id(owner) for owner, _, _ in before.values()}
    for name, (owner, _, value) in core_code(channel).items():
        if id(owner) not in known and place_of(value).get("file", "").startswith(folder):
            yield {"target": name, **place_of(value)}


def wraps(original: Any, replacement: Any) -> bool:
    """Return whether a replacement takes the original's arguments and refers to it, itself or through a helper."""
    reached = [getattr(replacement, "__func__", replacement)]
    for function in reached:
        if isinstance(function, FunctionType) and function.__globals__ is reached[0].__globals__:
            named = (function.__globals__.get(name) for name in function.__code__.co_names)
            held = (each for cell in function.__closure__ or () for each in gc.get_referents(cell))
            values = (*named, *held, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
            reached += {each for each in values if type(each) is FunctionType} - {*reached}
    return getattr(original, "__func__", original) in reached and not _refused(original, replacement)


def _is_reloaded(original: Any, now: Any) -> bool:
    """Return whether a function or a class is only a new copy of the original, as `importlib.reload` makes."""
    if type(original) is FunctionType and type(now) is FunctionType:
        old, new = (getattr(inspect.unwrap(each), "__code__", None) for each in (original, now))
        return original.__code__ == now.__code__ and old == new
    are_classes = all(issubclass(type(each), type) for each in (original, now))
    return are_classes and (original.__module__, original.__qualname__) == (now.__module__, now.__qualname__)


def _code_in(owner: Any) -> list[tuple[str, Any]]:
    # This tests the type, because isinstance would make lazy proxies load.
    return [(key, value) for key, value in list(vars(owner).items()) if issubclass(type(value), _CODE)]


def _refused(original: Any, replacement: Any) -> str | None:
    """Return why the replacement can't take the original's arguments, or None if it can."""
    old, new = (getattr(function, "__func__", function) for function in (original, replacement))
    if not isinstance(old, FunctionType) or not isinstance(new, FunctionType):
        return None
    parameters = inspect.signature(old).parameters.values()
    positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    try:
        inspect.signature(new, follow_wrapped=False).bind(*positional)
    except TypeError:
        return f"it can't take the original's arguments ({', '.join(positional)})"
    return None
