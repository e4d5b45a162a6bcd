"""Imports the pack's own functions, by the names that scenarios.toml gives."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from comfy_test.errors import ConfigError
from comfy_test.scenarios.library.backend import check_hooks
from comfy_test.scenarios.model.pack import PACK_FILE, Pack
from comfy_test.scenarios.worker.connection import described


def hook(name: str) -> Callable[..., Any]:
    """Import and return the function that `module:function` names. Raise ConfigError if that fails."""
    module, _, function = name.partition(":")
    found: Callable[..., Any] | None = getattr(_module(module), function, None)
    if not callable(found):
        raise ConfigError(f"{PACK_FILE} names {name}, but {module}.py has no such function.")
    return found


def check_every_hook(pack: Pack) -> None:
    """Import every hook that a pack names, so that a wrong name is reported before the run starts."""
    for name in (pack.setup, pack.teardown, *pack.collectors.values(), *(task.run for task in pack.tasks.values())):
        if name:
            hook(name)
    if pack.library and pack.library.hooks:
        check_hooks(_module(pack.library.hooks), pack.library)


def _module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except Exception as error:  # noqa: BLE001 - any fault of the pack's code means that the pack doesn't load.
        raise ConfigError(f"{name}.py doesn't load: {described(error)}") from None
