"""Makes ComfyUI's modules import as they do in the lane's server. Nothing is imported until a test asks for it."""

from __future__ import annotations

import asyncio
import importlib
import importlib.machinery
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock


class ComfyUIFinder:
    """An import hook that gives `comfy.cli_args` the lane's arguments, and `server` its `PromptServer.instance`."""

    def __init__(self, comfyui: Path, arguments: Sequence[str]) -> None:
        self._comfyui, self._arguments = comfyui, arguments

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        """Return the usual spec of one of those two modules, with a loader that also does the set-up."""
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in ("comfy.cli_args", "server") else None
        if not (spec and spec.loader and is_comfyui_file(spec.origin, self._comfyui)):
            return None
        load = spec.loader.exec_module

        def load_arguments(module: ModuleType) -> None:
            importlib.import_module("comfy.options").enable_args_parsing()
            with mock.patch.object(sys, "argv", ["main.py", *self._arguments]):
                load(module)

        def load_server(module: ModuleType) -> None:
            # ComfyUI's `nodes` puts its folder `comfy` first on sys.path, where `utils.py` would hide this package.
            importlib.import_module("utils")
            load(module)
            module.PromptServer(asyncio.new_event_loop())

        spec.loader.exec_module = load_server if name == "server" else load_arguments  # type: ignore[method-assign]
        return spec


def is_comfyui_file(file: object, comfyui: Path) -> bool:
    """Return whether a file is one of ComfyUI's own, and not of a pack."""
    return (
        isinstance(file, str) and comfyui in Path(file).parents and comfyui / "custom_nodes" not in Path(file).parents
    )


def prefer_comfyui(comfyui: Path) -> None:
    """Give ComfyUI's module names back to ComfyUI, if a mock or one of the pack's files, such as nodes.py, has one."""
    sys.path[:] = [str(comfyui), *(each for each in sys.path if Path(each).resolve() != Path.cwd())]
    names = {path.stem for path in comfyui.iterdir() if path.suffix == ".py" or any(path.glob("*.py"))}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names - {"tests", "custom_nodes"}:
            spec = getattr(module, "__spec__", None)
            places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
            if not any(is_comfyui_file(place, comfyui) for place in places):
                del sys.modules[name]
