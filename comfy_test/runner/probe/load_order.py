"""ComfyUI loads packs in the order in which the disk lists them, which differs between users. This chooses one."""

from __future__ import annotations

import os
from typing import Any


def load_first(custom_nodes: str, folder: str) -> None:
    listdir = os.listdir

    def ordered(path: Any = ".") -> Any:
        names = listdir(path)
        ours = isinstance(path, str) and os.path.normpath(path) == os.path.normpath(custom_nodes)
        return sorted(names, key=lambda name: name != folder) if ours else names

    os.listdir = ordered
