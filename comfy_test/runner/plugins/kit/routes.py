"""HTTP routes that give the runner what ComfyUI's own API does not offer."""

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
_PATH_PREFIX = "/behind-a-proxy"  # This is PATH_PREFIX of model/browser.py, which a plugin can't import.


def add_to(server: Any) -> None:
    """Add the kit's routes to the server: to abort a node, to list all routes, and to trace patched functions.

    The server also answers each of its own routes under a path prefix from then on, as a reverse proxy would.
    """
    web = import_module("aiohttp.web")

    async def abort(_: Any) -> Any:
        """Raise ComfyUI's interruption exception in the running node, even if the node never checks for it."""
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
        """Return, for each dotted name, the files of the functions that a call to it can reach."""
        found = {name: sorted(_files_behind(pkgutil.resolve_name(name), _DEPTH)) for name in await request.json()}
        return web.json_response(found)

    # aiohttp accepts no new route once the server runs, so the kit has a router of its own.
    own, resolve = web.UrlDispatcher(), server.app.router.resolve
    own.add_post("/comfy-test-kit/abort", abort)
    own.add_get("/comfy-test-kit/routes", routes)
    own.add_post("/comfy-test-kit/behind", behind)

    async def resolve_too(request: Any) -> Any:
        if request.path.startswith(f"{_PATH_PREFIX}/"):
            request = request.clone(rel_url=request.raw_path.removeprefix(_PATH_PREFIX))
        return await (own.resolve if request.path.startswith("/comfy-test-kit/") else resolve)(request)

    server.app.router.resolve = resolve_too


def _routes(router: Any) -> Iterator[dict[str, Any]]:
    for route in router.routes():
        handler = inspect.unwrap(getattr(route.handler, "func", route.handler))
        code, folder = getattr(handler, "__code__", None), getattr(route.resource, "_directory", None)
        file = str(folder) if folder else code and code.co_filename
        line = code.co_firstlineno if code and not folder else None
        yield {"method": route.method, "path": route.resource.canonical, "file": file, "line": line}


def _files_behind(value: Any, depth: int) -> set[str]:
    """Return the files of a function and of the functions that it may pass calls on to.

    A patch that passes calls on keeps the original in a closure, a default, a global or an attribute.
    """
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
