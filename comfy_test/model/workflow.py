"""A workflow of the pack, read from its file."""

from __future__ import annotations

from typing import Any, Literal

from comfy_test.model.base import Data

Json = dict[str, Any]
Shape = Literal["editor", "api"]


class Workflow(Data):
    name: str
    """Unique in the run, and safe as a file name."""
    file: str
    """From the pack's root, with forward slashes."""
    shape: Shape = "editor"
    graph: Json = {}
    """The file's content; an API-format file is unwrapped from `{"prompt": ...}`."""
    problem: str | None = None
    """Why the file could not be read. `graph` is then empty."""
    excluded: str | None = None
    """Why the execution levels leave it out."""
    incidental: bool = False
    """Found inside a picture that nobody named: a record of a past run, not a promise that it still runs."""

    @property
    def is_blueprint(self) -> bool:
        """Whether ComfyUI offers it in the node library, as a subgraph that users add to their own workflows."""
        return is_blueprint_path(self.file)


def is_blueprint_path(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return folder == "subgraphs" and name.endswith(".json")
