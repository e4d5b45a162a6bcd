"""The one thing that the probe changes: each prompt starts with the generators in a known state.

ComfyUI loads packs in the order in which the disk lists them, which differs between users. This chooses one.
"""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .channel import Channel


class Seeds:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.seed: int | None = None

    @contextmanager
    def prompt(self, _: dict[str, Any]) -> Iterator[bool]:
        if self.seed is not None:
            with self._channel.observing():
                random.seed(self.seed)
                sys.modules["numpy"].random.seed(self.seed)
                sys.modules["torch"].manual_seed(self.seed)
        yield True


def load_first(custom_nodes: str, folder: str) -> None:
    listdir = os.listdir

    def ordered(path: Any = ".") -> Any:
        names = listdir(path)
        ours = isinstance(path, str) and os.path.normpath(path) == os.path.normpath(custom_nodes)
        return sorted(names, key=lambda name: name != folder) if ours else names

    os.listdir = ordered
