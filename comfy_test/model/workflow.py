"""A workflow of the pack, read from its file."""

from __future__ import annotations

from typing import Any, Literal

from comfy_test.model.base import Data

Json = dict[str, Any]
Shape = Literal["editor", "api"]


class Workflow(Data):
    """One workflow of the pack, with its graph or the reason why its file could not be read."""

    name: str
    """A name that is unique in the run and safe to use as a file name."""
    file: str
    """The file's path relative to the pack's root, with forward slashes."""
    shape: Shape = "editor"
    graph: Json = {}
    """The file's content; an API-format file is unwrapped from `{"prompt": ...}`."""
    problem: str | None = None
    """Why the file could not be read. `graph` is then empty."""
    excluded: str | None = None
    """Why the execution levels skip this workflow, or None if they run it."""
    incidental: bool = False
    """Whether it was found inside an image that the user did not name.

    Such a workflow records a past run, and the author does not promise that it still runs.
    """

    @property
    def is_blueprint(self) -> bool:
        """Whether ComfyUI offers the workflow in the node library, as a subgraph for users' own workflows."""
        return is_blueprint_path(self.file)


def is_blueprint_path(path: str) -> bool:
    """Return whether a path from the pack's root names a blueprint, which is a JSON file in subgraphs/."""
    folder, _, name = path.rpartition("/")
    return folder == "subgraphs" and name.endswith(".json")
