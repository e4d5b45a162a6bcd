"""Observes ComfyUI as it loads each pack: what the pack registers and changes, and which exceptions it catches."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, ModuleType
from typing import Any

from .channel import Channel, Record, described, place_of
from .patches import core_code, patches_since
from .shared_state import SharedState

_MOST_SWALLOWED = 100
_MOST = 2000
_CONTROL_FLOW = (StopIteration, StopAsyncIteration, GeneratorExit)
_FREE_TOOL_ID = 4


class _RecordingIdSet(set[str]):
    """The set of ids that a pack may not take, which records each id that is looked up in it.

    ComfyUI looks up every id that the pack offers, through either node API.
    """

    def __init__(self, ids: Any) -> None:
        super().__init__(ids)
        self.offered: list[str] = []

    def __contains__(self, node: object) -> bool:
        self.offered.append(str(node))
        return super().__contains__(node)


def watch_loading(channel: Channel, nodes: ModuleType, before_any: Callable[[], None] = lambda: None) -> None:
    """Wrap ComfyUI's `load_custom_node` to observe each pack's import. `before_any` is called before each pack."""
    load = nodes.load_custom_node
    busy = False

    @contextmanager
    def watched(path: str, ignore: Any) -> Iterator[tuple[Any, list[Any]]]:
        nonlocal busy
        result: list[Any] = []
        if channel.in_a_pack(str(path)):
            before_any()
        if busy or not channel.in_a_pack(str(path)) or not os.path.isdir(path):  # noqa: PTH112
            yield ignore, result
            return
        busy = True
        asked = _RecordingIdSet(ignore)
        observer = _LoadObserver(channel, nodes, str(path))
        try:
            with exceptions_in(observer.folder) as exceptions:
                yield asked, result
        finally:
            busy = False
            with channel.observing():
                observer.report(any(result), asked.offered, list(exceptions.values()))

    @functools.wraps(load)
    async def load_async(module_path: str, ignore: Any = (), *rest: Any, **named: Any) -> Any:
        with watched(module_path, ignore) as (asked, result):
            result.append(await load(module_path, asked, *rest, **named))
        return result[0]

    @functools.wraps(load)
    def load_sync(module_path: str, ignore: Any = (), *rest: Any, **named: Any) -> Any:
        with watched(module_path, ignore) as (asked, result):
            result.append(load(module_path, asked, *rest, **named))
        return result[0]

    vars(nodes)["load_custom_node"] = load_async if inspect.iscoroutinefunction(load) else load_sync


def load_first(custom_nodes: str, folder: str) -> None:
    """Make ComfyUI load the pack in `folder` before the others.

    ComfyUI loads packs in the order in which the disk lists them, which differs between users.
    """
    listdir = os.listdir

    def ordered(path: Any = ".") -> Any:
        names = listdir(path)
        ours = isinstance(path, str) and os.path.normpath(path) == os.path.normpath(custom_nodes)
        return sorted(names, key=lambda name: name != folder) if ours else names

    os.listdir = ordered


class _LoadObserver:
    """Records ComfyUI's state before a pack loads, and reports the difference afterwards."""

    def __init__(self, channel: Channel, nodes: ModuleType, path: str) -> None:
        self._channel, self._nodes, self._path = channel, nodes, path
        self.folder = path + os.sep
        self._name = os.path.basename(path)  # noqa: PTH119
        self._registered = dict(nodes.NODE_CLASS_MAPPINGS)
        self._web = dict(nodes.EXTENSION_WEB_DIRS)
        self._owners = {node: _owner(cls) for node, cls in self._registered.items()}
        self._core = core_code(channel)
        self._routes = _routes()
        self._state = SharedState(channel)
        channel.emit("pack_loading", folder=self._name)

    def report(self, ok: bool, offered: list[str], exceptions: list[BaseException]) -> None:
        now = self._nodes.NODE_CLASS_MAPPINGS
        own = {str(node): cls for node, cls in now.items() if self._registered.get(node) is not cls}
        modules = {name: module for name, module in list(sys.modules.items()) if self._holds(module)}
        entry = sys.modules.get(self._path.replace(".", "_x_")) or sys.modules.get(self._name)
        exported = getattr(entry, "NODE_CLASS_MAPPINGS", None)
        escaped = [error for error in exceptions if not self._caught_here(error)]
        swallowed = [error for error in exceptions if self._caught_here(error)]
        swallowed.sort(key=lambda error: not isinstance(error, ImportError))
        self._channel.emit(
            "pack_loaded",
            folder=self._name,
            ok=ok,
            error=described(escaped[-1]) if escaped and not ok else None,
            swallowed=[described(error) for error in swallowed[:_MOST_SWALLOWED]],
            nodes={node: {"class_name": getattr(cls, "__name__", ""), **_place(cls)} for node, cls in own.items()},
            clashes=list(self._clashes(offered, own, exported)),
            entrypoint_ignored=exported is not None and hasattr(entry, "comfy_entrypoint"),
            unregistered=list(self._unregistered(modules, [*now.values(), *_values(exported)], offered)),
            web={name: str(path) for name, path in self._nodes.EXTENSION_WEB_DIRS.items() if name not in self._web},
            routes=_routes() - self._routes,
            patches=list(patches_since(self._core, self.folder, self._channel)),
            state=list(self._state.changes()),
            sys_path=[os.path.abspath(entry) for entry in map(str, sys.path)],  # noqa: PTH100
            top_modules={name: vars(module)["__file__"] for name, module in modules.items() if name.isidentifier()},
        )

    def _holds(self, module: Any) -> bool:
        return isinstance(module, ModuleType) and str(vars(module).get("__file__")).startswith(self.folder)

    def _caught_here(self, error: BaseException) -> bool:
        """Return whether the pack, or a library that called it, caught the exception before ComfyUI's loader."""
        catcher = error.__traceback__.tb_frame.f_code if error.__traceback__ else None
        return catcher is not None and catcher.co_filename not in (self._nodes.__file__, __file__)

    def _clashes(self, offered: list[str], own: dict[str, Any], exported: Any) -> Iterator[Record]:
        for node in dict.fromkeys([*offered, *own]):
            # Offering the very class that is there already, as `from nodes import *` does, is no clash.
            theirs = self._registered.get(node)
            if theirs is not None and not (
                isinstance(exported, dict) and exported.get(node) is theirs and node not in own
            ):
                yield {"node": node, "other": self._owners[node], "won": node in own}

    def _unregistered(self, modules: dict[str, Any], registered: list[Any], offered: list[str]) -> Iterator[Record]:
        in_use = {base.__name__ for cls in registered for base in getattr(cls, "__mro__", ())}
        for module in modules.values():
            listed = vars(module).get("NODE_CLASS_MAPPINGS")
            ids = {id(cls): node for node, cls in listed.items()} if isinstance(listed, dict) else {}
            for cls in list(vars(module).values()):
                if not issubclass(type(cls), type) or cls.__module__ != module.__name__ or cls.__name__ in in_use:
                    continue
                bases = (base for base in reversed(cls.__mro__) if base.__module__ in modules)
                own = {name: value for base in bases for name, value in vars(base).items()}
                whole = {"INPUT_TYPES", "FUNCTION"} <= own.keys() or {"define_schema", "execute"} <= own.keys()
                # ComfyUI never runs a node that has no output, so such a class is a blank for others to copy or extend.
                outputs = own.get("RETURN_TYPES")
                is_blank = type(outputs) in (tuple, list) and not (outputs or own.get("OUTPUT_NODE") or id(cls) in ids)
                if whole and not is_blank and not type.__subclasses__(cls) and ids.get(id(cls)) not in offered:
                    in_use.add(cls.__name__)
                    yield {"class_name": cls.__name__, "listed_as": ids.get(id(cls)), **_place(cls)}


def _routes() -> int:
    return len(sys.modules["server"].PromptServer.instance.routes)


def _values(mapping: Any) -> list[Any]:
    return list(mapping.values()) if isinstance(mapping, dict) else []


def _owner(cls: Any) -> str | None:
    """Return the name of the pack that registered a class, or None if ComfyUI itself did."""
    parent, _, name = str(getattr(cls, "RELATIVE_PYTHON_MODULE", "")).partition(".")
    return name if parent == "custom_nodes" else None


def _place(cls: Any) -> Record:
    file = getattr(sys.modules.get(getattr(cls, "__module__", "")), "__file__", None)
    method = next(filter(None, map(place_of, getattr(cls, "__dict__", {}).values())), {})
    return {"file": file or method.get("file"), "line": getattr(cls, "__firstlineno__", None) or method.get("line")}


@contextmanager
def exceptions_in(folder: str) -> Iterator[dict[int, BaseException]]:
    """Collect the exceptions that pass through code in `folder` during the block, even if it catches them.

    After the block, each exception's traceback starts at the frame that caught it.
    """
    seen: dict[int, BaseException] = {}

    def raised(code: CodeType, _offset: int, error: BaseException) -> None:
        if code.co_filename.startswith(folder) and not isinstance(error, _CONTROL_FLOW):
            seen[id(error)] = error
            if len(seen) > _MOST:
                del seen[next(iter(seen))]

    with (_monitoring if hasattr(sys, "monitoring") else _tracing)(folder, raised):
        yield seen


@contextmanager
def _monitoring(_folder: str, raised: Callable[[CodeType, int, BaseException], None]) -> Iterator[None]:
    monitoring = vars(sys)["monitoring"]
    monitoring.use_tool_id(_FREE_TOOL_ID, "comfy-test")
    monitoring.register_callback(_FREE_TOOL_ID, monitoring.events.RAISE, raised)
    monitoring.set_events(_FREE_TOOL_ID, monitoring.events.RAISE)
    try:
        yield
    finally:
        monitoring.set_events(_FREE_TOOL_ID, 0)
        monitoring.free_tool_id(_FREE_TOOL_ID)


@contextmanager
def _tracing(folder: str, raised: Callable[[CodeType, int, BaseException], None]) -> Iterator[None]:
    """Watch for exceptions with sys.settrace, before Python 3.12. This finds the same ones, but slows the import."""

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            raised(frame.f_code, 0, argument[1])
        frame.f_trace_lines = False
        return trace if frame.f_code.co_filename.startswith(folder) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(earlier)
