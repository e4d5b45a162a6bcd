"""Computes digests of the values that pass between nodes, so that two runs can be compared."""

from __future__ import annotations

import hashlib
import re
import sys
import tempfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any

from .values import is_plain_tensor

_MOST_ITEMS = 200_000
_DEPTH = 12
_PIECE = 1 << 22
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_WORD = re.compile(r"[^\s'\"(),]+")
_LONGEST_NAMING = 4096


class Digest:
    """A hash of a value, which is the same in another run if the value is the same. `str()` gives the hash."""

    def __init__(self, comfyui: str, value: Any) -> None:
        self._scratch = (Path(comfyui, "output"), Path(comfyui, "temp"), Path(tempfile.gettempdir()))
        self._hash = hashlib.sha256()
        self._items_left = _MOST_ITEMS
        self.whole = True
        """False if the value holds something that the hash does not cover, such as a model."""
        self._add(value, 0)

    def __str__(self) -> str:
        return self._hash.hexdigest()[:24]

    def _add(self, value: Any, depth: int) -> None:
        numpy, pillow, kind = sys.modules["numpy"], sys.modules.get("PIL.Image"), type(value)
        self._items_left -= 1
        self._note(kind.__name__)
        if depth > _DEPTH or self._items_left < 0:
            self.whole = False
        elif kind is str:
            self._note(self._normalised(value))
        elif kind is int:
            self._note(hex(value))  # Python refuses to format a very long integer in decimal.
        elif value is None or kind in (float, bool, complex) or issubclass(kind, numpy.generic):
            self._note(repr(value))
        elif kind in (bytes, bytearray):
            self._hash.update(value)
        elif is_plain_tensor(value):
            self._add_tensor(value)
        elif kind is numpy.ndarray and not value.dtype.hasobject:
            self._note(f"{value.dtype} {value.shape}")
            self._hash.update(value.tobytes())
        elif pillow and kind is pillow.Image:  # Subclasses are left out, because they read a file on demand.
            self._note(f"{value.mode} {value.size}")
            with suppress(ValueError):  # The image has been closed.
                self._hash.update(value.tobytes())
        elif kind in (dict, OrderedDict):
            self._add(sorted(value.items(), key=lambda item: item[0] if type(item[0]) is str else ""), depth)
        elif kind is list or issubclass(kind, tuple):
            self._note(str(len(value)))
            for item in value[:_MOST_ITEMS]:
                self._add(item, depth + 1)
        else:
            self.whole = False

    def _add_tensor(self, tensor: Any) -> None:
        """Hash a tensor in pieces, so that a large batch is never copied whole."""
        torch = sys.modules["torch"]
        self._note(f"{tensor.dtype} {tuple(tensor.shape)}")
        if not tensor.numel():
            return
        tensor = torch.atleast_1d(tensor.detach())
        longest = max(tensor.shape)
        for piece in tensor.split(max(1, longest * _PIECE // tensor.numel()), list(tensor.shape).index(longest)):
            flat = torch.empty(piece.numel(), dtype=piece.dtype, device="cpu")
            flat.view(piece.shape).copy_(piece)
            self._hash.update(flat.view(torch.uint8).numpy())

    def _normalised(self, text: str) -> str:
        """Return a text without what always differs between runs: object addresses and the names of saved files."""
        if len(text) <= _LONGEST_NAMING:
            text = "" if self._is_saved(text) else _WORD.sub(lambda w: "" if self._is_saved(w[0]) else w[0], text)
        return _ADDRESS.sub("", text)

    def _is_saved(self, name: str) -> bool:
        name = name.rstrip(".")
        if set(name).isdisjoint("./\\"):
            return False
        with suppress(OSError, ValueError):  # No file can have that name.
            for folder in self._scratch:
                file = folder / name
                if file.is_relative_to(folder) and file.exists():
                    return True
        return False

    def _note(self, text: str) -> None:
        self._hash.update(text.encode(errors="replace") + b"\0")
