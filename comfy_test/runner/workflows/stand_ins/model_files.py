"""Finds the model files that a prompt names, and the folder of models/ in which each node looks for its file."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from comfy_test.comfyui.workflows import running_in
from comfy_test.model.workflow import Json
from comfy_test.runner.diagnosis.exceptions import is_model
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.workflows.stand_ins.choice import ModelFile
from comfy_test.runner.workflows.stand_ins.offer import FOLDERS, Offer, offered
from comfy_test.runner.workflows.stand_ins.recipes import Recipe
from comfy_test.runner.workflows.validation import choices_of

_MARKERS = {f"comfy-test-{folder}.safetensors": folder for folder in FOLDERS}


class ModelFiles:
    """Knows which inputs list the files of which folder. It learns that by offering one marker in each folder."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def named_in(self, prompt: Json) -> list[ModelFile]:
        """Return the model files of the nodes that would run, or nothing if the lane has them all."""
        definitions = self._runtime.definitions
        named = [each for key in running_in(prompt, definitions) for each in _names_at(prompt, key)]
        named.sort(key=lambda each: list(prompt).index(each[0]))
        absent = {
            name
            for key, slot, name in named
            if (listed := choices_of(definitions.get(prompt[key]["class_type"], {}), slot)) is not None
            and name not in listed
        }
        files = []
        for key, slot, name in named if absent else ():
            choices = choices_of(self._marked.get(prompt[key]["class_type"], {}), slot) or []
            if folder := next((folder for marker, folder in _MARKERS.items() if marker in choices), None):
                files.append(ModelFile(key, folder, name, is_absent=name not in choices))
        return files

    @cached_property
    def _marked(self) -> Json:
        with offered(self._runtime, Offer({folder: {name: Recipe("marker")} for name, folder in _MARKERS.items()})):
            return self._runtime.server().api.get_object_info()


def _names_at(prompt: Json, key: str) -> Iterator[tuple[str, str, str]]:
    """Yield the node, the input and the name of each model that a node is given, directly or by one link."""
    for slot, value in prompt[key].get("inputs", {}).items():
        is_link = isinstance(value, list) and len(value) == 2 and isinstance(prompt.get(str(value[0])), dict)
        values = prompt[str(value[0])].get("inputs", {}).values() if is_link else [value]
        yield from ((key, slot, name) for name in values if isinstance(name, str) and is_model(name))
