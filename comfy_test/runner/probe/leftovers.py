"""Observes what a call of a pack's node leaves behind: changed shared state, replaced code, and files."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .channel import Channel, Record, place_of
from .patches import Snapshot, core_code, unchanged_check, wraps
from .shared_state import SharedState

_WRITING = os.O_WRONLY | os.O_RDWR
_NAMES_A_PLACE = re.compile(r"path|dir|folder|file|name|prefix|out|dest", re.IGNORECASE)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_TENSORS = {"IMAGE", "MASK", "LATENT", "AUDIO", "INT", "FLOAT", "BOOLEAN"}
_MOST_FILES = 200


class Leftovers:
    """Compares the server's state before and after each call of a pack's node."""

    def __init__(self, channel: Channel, differing_core_nodes: Callable[[], list[str]]) -> None:
        self._channel, self._differing_core_nodes = channel, differing_core_nodes
        self._state: SharedState | None = None
        self._core: Snapshot = {}
        self._is_unchanged = unchanged_check({})
        self._modules = 0
        self._files: dict[str, tuple[str, Record, bool]] = {}
        """For each file that the node has touched: how, from which line, and whether that line did so itself."""
        self._inputs: dict[str, Any] = {}

    def begin(self, inputs: dict[str, Any]) -> None:
        """Take a snapshot before a node is called with these inputs."""
        if not self._modules:
            sys.addaudithook(self._audit)
        if self._modules != len(sys.modules):  # Listing ComfyUI's code takes much longer than comparing it.
            self._core, self._modules = core_code(self._channel), len(sys.modules)
            self._is_unchanged = unchanged_check(self._core)
        self._files, self._inputs, self._state = {}, inputs, SharedState(self._channel)

    def end(self, cls: Any) -> Iterator[Record]:
        """Yield the fields of a `LeftBehind` for each thing that the call of a node of this class has left."""
        state, self._state, inputs, self._inputs = self._state, None, self._inputs, {}
        if state is None:
            return
        if changes := [*state.changes(), *self._patches()]:
            yield {"what": "state", "changes": changes, "differing": self._differing_core_nodes()}
        for path, (how, place, is_direct) in self._files.items():
            if what := self._kind_of(path, how, is_direct, cls, inputs):
                yield {"what": what, "path": path, **place}

    def _patches(self) -> Iterator[Record]:
        if self._is_unchanged():
            return
        self._is_unchanged = unchanged_check(self._core)
        for name, (owner, key, original) in self._core.items():
            if (now := vars(owner).get(key)) is not original:
                self._core[name] = (owner, key, now)
                if self._channel.in_a_pack(place_of(now).get("file", "")):
                    yield {"text": f"replaces ComfyUI's own {name}", "wraps": wraps(original, now), **place_of(now)}

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._state is None or len(self._files) > _MOST_FILES:
            return
        is_written = event == "open" and isinstance(arguments[2], int) and arguments[2] & _WRITING
        if not (is_written or event in ("os.remove", "os.rename", "tempfile.mkstemp", "tempfile.mkdtemp")):
            return
        if not isinstance(arguments[0], str | os.PathLike):
            return
        stack = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe(1))]
        outer = [each for each in stack if not each[0].startswith((_STANDARD_LIBRARY, "<")) or "-packages" in each[0]]
        if own := next((each for each in outer if self._channel.in_a_pack(each[0])), None):
            path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
            how = "temporary" if event.startswith("tempfile") else "changed" if os.path.isfile(path) else "new"  # noqa: PTH113
            self._files.setdefault(path, (how, {"file": own[0], "line": own[1]}, own == outer[0]))

    def _kind_of(self, name: str, how: str, is_direct: bool, cls: Any, inputs: dict[str, Any]) -> str | None:
        path, folders = Path(name), sys.modules["folder_paths"]
        if path.is_relative_to(folders.get_input_directory()):
            # A path that is typed into a node, unlike a file from its list, may be where the user wants the result.
            texts = (text for values in inputs.values() for text in values if type(text) is str)
            typed = (text for text in texts if text.startswith(folders.get_input_directory()))
            is_meant = getattr(cls, "OUTPUT_NODE", False) or any(map(path.is_relative_to, typed))
            is_the_packs = path.name.startswith(".")  # A node may keep its state there, in a hidden file.
            return "input-file" if how == "changed" and not (is_meant or is_the_packs) else None
        if not path.exists() or "__pycache__" in path.parts or _is_chosen(name, inputs):
            return None
        meant = [folders.get_output_directory(), folders.get_temp_directory(), folders.get_user_directory()]
        meant += [folders.models_dir, *(each for entry in folders.folder_names_and_paths.values() for each in entry[0])]
        if any(map(path.is_relative_to, meant)):
            return None
        if how == "temporary":  # An output of another type may hold the file's path, for the next node to read.
            return "temporary-file" if is_direct and set(map(str, cls.RETURN_TYPES)) <= _TENSORS else None
        if name.startswith(self._channel.comfyui):
            return "stray-file"
        # A library chooses the place of its own cache, and a dot folder is the usual place for a program's settings.
        is_usual = path.is_relative_to(tempfile.gettempdir()) or any(part.startswith(".") for part in path.parts)
        return "stray-file" if is_direct and path.is_file() and not is_usual else None


def _is_chosen(path: str, inputs: dict[str, Any]) -> bool:
    """Return whether one of the node's texts is part of a path, or is blank and could have been."""
    texts = [(name, value) for name, values in inputs.items() for value in values if type(value) is str]
    return any(Path(text[:200]).name in path if text else _NAMES_A_PLACE.search(name) for name, text in texts)
