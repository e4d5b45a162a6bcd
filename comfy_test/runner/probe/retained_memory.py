"""Measures how many bytes the packs' globals and class attributes hold."""

from __future__ import annotations

import functools
import gc
import sys
from collections import deque
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from .channel import Channel
from .values import is_plain_tensor

Holder = tuple[str, str]
"""A global or a class attribute, as its file and its name."""

_MOST_OBJECTS = 100_000
_CONTAINERS = (list, tuple, dict, set, deque, type(functools.cache(len)))


class RetainedMemory:
    """Measures the tensors, arrays, images and strings that the packs' globals and class attributes refer to."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._modules: dict[str, ModuleType] = {}

    def all(self) -> dict[Holder, int]:
        """Find the packs' modules, and return the size in bytes of each variable that holds any data."""
        modules = ((name, module) for name, module in list(sys.modules.items()) if type(module) is ModuleType)
        self._modules = {n: m for n, m in modules if self._channel.in_a_pack(str(vars(m).get("__file__")))}
        return {holder: size for holder, value in self._holders() if (size := self._size(value))}

    def of(self, holders: set[Holder]) -> dict[Holder, int]:
        """Return the size in bytes of each of these variables, in the modules that `all` last found."""
        return {holder: self._size(value) for holder, value in self._holders() if holder in holders}

    def _holders(self) -> Iterator[tuple[Holder, Any]]:
        for module_name, module in self._modules.items():
            file = str(vars(module)["__file__"])
            for name, value in list(vars(module).items()):
                if issubclass(type(value), type):
                    own = list(vars(value).items()) if vars(value).get("__module__") == module_name else []
                    yield from (((file, f"{name}.{attribute}"), held) for attribute, held in own)
                elif not str(name).startswith("__"):
                    yield (file, str(name)), value

    def _size(self, root: Any) -> int:
        """Return the bytes that a value holds, through containers, torch modules and the packs' own objects.

        ComfyUI's objects are not followed, because they refer to almost everything.
        """
        torch, numpy, pillow = sys.modules["torch"], sys.modules["numpy"], sys.modules.get("PIL.Image")
        seen, waiting, total = {id(root)}, [root], 0
        while waiting:
            kind = type(value := waiting.pop())
            if kind is torch.nn.Parameter:
                kind = type(value := value.data)
            if is_plain_tensor(value):
                total += value.numel() * value.element_size()
            elif kind is numpy.ndarray:
                total += value.nbytes
            elif kind in (str, bytes, bytearray):
                total += len(value)
            elif pillow and kind is pillow.Image:
                total += value.width * value.height * len(value.mode)
            elif len(seen) < _MOST_OBJECTS and self._opens(kind):
                inside = {id(item): item for item in gc.get_referents(value)[:_MOST_OBJECTS] if id(item) not in seen}
                seen.update(inside)
                waiting += inside.values()
        return total

    def _opens(self, kind: type) -> bool:
        if issubclass(kind, (type, FunctionType, ModuleType)):
            return False
        return issubclass(kind, (*_CONTAINERS, sys.modules["torch"].nn.Module)) or str(kind.__module__) in self._modules
