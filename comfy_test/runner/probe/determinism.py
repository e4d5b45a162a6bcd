"""Makes runs repeatable, by seeding the random generators and by fixing the order in which packs load."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .channel import Channel


class Seeds:
    """Seeds the random generators of Python, NumPy and torch at the start of each prompt, once `seed` is set."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.seed: int | None = None

    @contextmanager
    def prompt(self, _: dict[str, Any]) -> Iterator[bool]:
        """Seed the generators before ComfyUI executes a prompt. Use it with `wrap`."""
        if self.seed is not None:
            with self._channel.observing():
                random.seed(self.seed)
                sys.modules["numpy"].random.seed(self.seed)
                sys.modules["torch"].manual_seed(self.seed)
        yield True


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
