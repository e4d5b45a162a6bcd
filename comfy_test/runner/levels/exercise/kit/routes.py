"""What the runner asks of the server beyond its own API."""

from __future__ import annotations

import ctypes
import inspect
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from types import FunctionType
from typing import Any

_DEPTH = 4


def add_to(server: Any) -> None:
    web = import_module("aiohttp.web")

    async def abort(_: Any) -> Any:
        """Raises ComfyUI's own interruption in the node that runs, which need not look for one."""
        interruption = ctypes.py_object(sys.modules["comfy.model_management"].InterruptProcessingException)
        server.prompt_queue.wipe_queue()
        for thread, frame in sys._current_frames().items():
            names = {each.f_code.co_name for each, _ in traceback.walk_stack(frame)}
            if {"prompt_worker", "get_output_data"} <= names:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), interruption)
        return web.json_response({})

    async def routes(_: Any) -> Any:
        return web.json_response(list(_routes(server.app.router)))

    async def behind(request: Any) -> Any:
        """For each dotted name, the files of the functions that it leads to."""
        found = {name: sorted(_files_behind(pkgutil.resolve_name(name), _DEPTH)) for name in await request.json()}
        return web.json_response(found)

    server.routes.post("/comfy-test-kit/abort")(abort)
    server.routes.get("/comfy-test-kit/routes")(routes)
    server.routes.post("/comfy-test-kit/behind")(behind)


def _routes(router: Any) -> Iterator[dict[str, Any]]:
    for route in router.routes():
        handler = inspect.unwrap(getattr(route.handler, "func", route.handler))
        code, folder = getattr(handler, "__code__", None), getattr(route.resource, "_directory", None)
        file = str(folder) if folder else code and code.co_filename
        line = code.co_firstlineno if code and not folder else None
        yield {"method": route.method, "path": route.resource.canonical, "file": file, "line": line}


def _files_behind(value: Any, depth: int) -> set[str]:
    """A patch that passes calls on keeps what it replaced: in a closure, a default, a global or an attribute."""
    function = getattr(value, "__func__", value)
    if isinstance(function, type):
        return {str(getattr(sys.modules.get(base.__module__), "__file__", "")) for base in function.__mro__}
    if not isinstance(function, FunctionType) or not depth:
        return set()
    names = function.__code__.co_names
    near = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values(), *vars(function).values()]
    near += [*inspect.getclosurevars(function).nonlocals.values(), *map(function.__globals__.get, names)]
    near += [vars(each).get(name) for each in near if hasattr(each, "__dict__") for name in names]
    return {function.__code__.co_filename}.union(*(_files_behind(each, depth - 1) for each in near))
