"""Chooses a stand-in for each absent model of a prompt, from the config, the file's name and the graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from comfy_test.comfyui.model_families import Family, Variant, found_in, model_families
from comfy_test.comfyui.workflows import links_of, nodes_of, tables_in
from comfy_test.model.workflow import Json, StandInModel, Workflow
from comfy_test.runner.workflows.stand_ins.offer import Caps, Offer
from comfy_test.runner.workflows.stand_ins.recipes import Model, Recipe, first_match, recipe_of, upscaler

_DIFFUSION = ("checkpoints", "diffusion_models")
_FRAMES = 9
_LARGE_SIDE = 832
_USUAL_FAMILIES = ("sd15", "sdxl", "flux")
"""The families of a checkpoint about which nothing is known."""


@dataclass(frozen=True)
class ModelFile:
    """A model file that an input of a prompt names."""

    node_id: str
    folder: str
    name: str
    is_absent: bool = True


@dataclass(frozen=True)
class Choice:
    """One way to stand in for the absent models of a prompt."""

    offer: Offer
    models: tuple[Model, ...]
    """The diffusion models among the stand-ins."""
    guessed: tuple[str, ...] = ()
    """The names of the files whose family or variant is a guess."""

    def described(self) -> tuple[StandInModel, ...]:
        """Return the stand-ins as the results list them."""
        return tuple(
            StandInModel(path=f"{folder}/{name}", kind=recipe.label, guessed=name in self.guessed)
            for folder, files in self.offer.files.items()
            for name, recipe in files.items()
        )

    def with_caps(self, caps: Caps) -> Choice:
        """Return the same stand-ins with other caps."""
        return replace(self, offer=replace(self.offer, caps=caps))


def choices_for(workflow: Workflow, prompt: Json, files: Sequence[ModelFile], named: Mapping[str, str]) -> list[Choice]:
    """Return the ways to stand in for the absent files, the likeliest first. There are several only after a guess.

    `named` is the config's family for some of the files. A file that can have no stand-in is left out of each offer.
    """
    sources = _sources_in(workflow)
    named = {_plain(name): family for name, family in named.items()}
    candidates = {
        file: _candidates(file, sources.get(_plain(file.name), ""), named.get(_plain(file.name)), prompt, files)
        for file in files
        if file.folder in _DIFFUSION
    }
    guessed = tuple(file.name for file, (_, is_guess) in candidates.items() if is_guess and file.is_absent)
    most = max((len(models) for file, (models, _) in candidates.items() if file.is_absent), default=1)
    choices = []
    for number in range(max(most, 1)):
        models = {file: each[min(number, len(each) - 1)] for file, (each, _) in candidates.items() if each}
        recipes: dict[str, dict[str, Recipe]] = {}
        for file in (file for file in files if file.is_absent):
            nearest = next(
                (own for each in _by_distance(prompt, file.node_id) for own in candidates if own.node_id == each), None
            )
            model = models.get(file if file in candidates else nearest) if nearest else None
            if recipe := _recipe(file, model, models.values(), files):
                recipes.setdefault(file.folder, {})[file.name] = recipe
        made_up = tuple(model for file, model in models.items() if file.is_absent)
        # A real diffusion model is never capped.
        is_capped = len(made_up) == len(candidates) and (made_up or "vae" in recipes)
        caps = Caps(frames=_FRAMES if any(each.family.is_video for each in made_up) else None) if is_capped else None
        choices.append(Choice(Offer(recipes, caps), made_up, guessed))
    return choices


def _candidates(
    file: ModelFile, source: str, named: str | None, prompt: Json, files: Sequence[ModelFile]
) -> tuple[list[Model], bool]:
    """Return what a diffusion model may be, and whether that is a guess. `source` is its address, if it is known."""
    table, name = model_families(), PureWindowsPath(file.name).name
    near = [prompt[each] for each in _by_distance(prompt, file.node_id)]
    words = " ".join([*(str(node.get("class_type")) for node in near), *(each.name for each in files)])
    # The folder and the address may name a family too, but the file's own name says most.
    texts = (name, file.name, source)
    known = table.families.get(named or "")
    if not known and found_in(table.unsupported, name):
        return [], False
    known = known or next((each for text in texts for each in table.families.values() if each.matches(text)), None)
    families = [known] if known else _guessed_families(file, near, words)
    found, is_guess = [], not known
    for family in families:
        variant = first_match(family.variants, name)
        if not isinstance(variant, Variant):
            variant = next((each for each in family.variants if each.is_suggested_by(words)), family.variants[-1])
            is_guess = is_guess or bool(variant.name)
        found.append(Model(family, variant))
    return found, is_guess


def _guessed_families(file: ModelFile, near: Sequence[Json], words: str) -> list[Family]:
    """Return the families that fit the graph around a model whose name does not tell its family."""
    table = model_families().families
    loaders = (node.get("inputs", {}) for node in near if "CLIPLoader" in str(node.get("class_type")))
    if kind := next((inputs["type"] for inputs in loaders if isinstance(inputs.get("type"), str)), None):
        return [family for family in table.values() if kind in family.loader_types]
    by_nodes = [family for family in table.values() if family.is_suggested_by(words)]
    usual = [table[key] for key in _USUAL_FAMILIES]
    widths = (node.get("inputs", {}).get("width") for node in near if "Empty" in str(node.get("class_type")))
    if any(isinstance(width, int) and width >= _LARGE_SIDE for width in widths):
        usual[:2] = usual[1::-1]
    by_name = [family for family in table.values() if found_in(family.looks_like, file.name)]
    return list({family.label: family for family in by_nodes or (*by_name, *usual)}.values())


def _recipe(file: ModelFile, model: Model | None, models: Iterable[Model], files: Sequence[ModelFile]) -> Recipe | None:
    """Return a file's recipe. `model` is the file's own diffusion model, or else the nearest one in the graph."""
    table, name = model_families(), PureWindowsPath(file.name).name
    if not name.casefold().endswith((".safetensors", ".sft", ".ckpt", ".pt", ".pth", ".bin")):
        return None
    match file.folder:
        case "checkpoints":
            return model.checkpoint() if model else None
        case "diffusion_models":
            return model.diffusion_model() if model else None
        case "loras":
            return Recipe("LoRA")
        case "upscale_models":
            return upscaler(name)
        case "controlnet":
            return model.controlnet(name) if model else None
        case "vae":
            row = None if found_in(table.unsupported, name) else first_match(table.vaes.values(), name)
            # The name of a VAE often mentions a model that it was only shipped with.
            row = model.vae if model and not any(each.vae == row for each in models) else row
        case "clip_vision":
            usual = table.clip_visions[model.family.clip_vision] if model else None
            row = first_match(table.clip_visions.values(), name) or usual
        case _:
            beside = [each for each in files if each.node_id == file.node_id and each.folder == file.folder]
            taken = [first_match(table.encoders.values(), PureWindowsPath(each.name).name) for each in beside]
            free = iter(each for each in (model.encoders if model else ()) if each not in taken)
            is_alone = model and len(beside) == len(model.encoders)
            row = [each or (next(free, None) if is_alone else None) for each in taken][beside.index(file)]
    return recipe_of(row) if row else None


def _by_distance(prompt: Json, node_id: str) -> Iterator[str]:
    """Yield a node and all that are connected to it in either direction, the nearest first."""
    links = [(each, source) for each in prompt for source, _ in links_of(prompt, each) if source in prompt]
    seen = [node_id]
    for each in seen:
        yield each
        seen += dict.fromkeys(b for pair in links for a, b in (pair, pair[::-1]) if a == each and b not in seen)


def _sources_in(workflow: Workflow) -> dict[str, str]:
    """Return the address of each model that the workflow's metadata has one for, by the file's name."""
    holders = [workflow.graph, *tables_in([node.get("properties") for _, node in nodes_of(workflow)])]
    return {_plain(str(m.get("name"))): str(m.get("url")) for each in holders for m in tables_in(each.get("models"))}


def _plain(name: str) -> str:
    return PureWindowsPath(name).name.casefold()
