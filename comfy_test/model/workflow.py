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
    """Whether the workflow was found in a picture, or in a folder that is not for examples, and nobody named it.

    The author does not promise that such a workflow runs.
    """

    @property
    def is_blueprint(self) -> bool:
        """Whether ComfyUI offers the workflow in the node library, as a subgraph for users' own workflows."""
        return is_blueprint_path(self.file)


class StandInModel(Data):
    """A model file that was absent, and that a small model with random weights replaced."""

    path: str
    """The file's path under ComfyUI's models folder, such as `checkpoints/dream.safetensors`."""
    kind: str
    """The kind of model that the stand-in imitates, such as `SDXL`, `Wan VAE` or `LoRA`."""
    guessed: bool = False
    """Whether nothing named the model's family, so that it was guessed."""


class StandIns(Data):
    """How a run of a workflow differed from the one that its users get."""

    models: tuple[StandInModel, ...] = ()
    caps: tuple[str, ...] = ()
    """Each number that was lowered, in words such as `width from 1024 to 128`."""
    replaced: tuple[str, ...] = ()
    """The node types of absent packs that only show or save. ComfyUI's own previews took their place."""
    left_out: tuple[str, ...] = ()
    """The node types that did not run, as they or their inputs come from an absent pack. The run was partial."""

    @property
    def label(self) -> str:
        """The text that reports show beside the workflow's status."""
        marks = {"on stand-in models": self.models, "partial": self.left_out, "with stand-in previews": self.replaced}
        return ", ".join(mark for mark, applies in marks.items() if applies)


def is_blueprint_path(path: str) -> bool:
    """Return whether a path from the pack's root names a blueprint, which is a JSON file in subgraphs/."""
    folder, _, name = path.rpartition("/")
    return folder == "subgraphs" and name.endswith(".json")
