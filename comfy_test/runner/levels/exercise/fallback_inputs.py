"""Other inputs to try when a node does not run with its defaults, as a user would try them too."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from comfy_test.comfyui.model_families import model_families
from comfy_test.runner.levels.exercise.cases import Case, Source, usable_choices
from comfy_test.runner.levels.exercise.data import MODEL_KINDS, OTHER_FAMILIES, WORDS
from comfy_test.runner.levels.exercise.definitions import Input
from comfy_test.runner.levels.exercise.input_sources import InputSources

USUAL_SIDE = 512
SIZED = frozenset({"IMAGE", "MASK", "LATENT", "VIDEO"})
_NAMES_A_FILE = re.compile(r"path|file|folder|dir|(^|_)(image|video|audio)($|_)", re.IGNORECASE)
_TEXTS = (WORDS, "1", '[{"x": 8, "y": 8}, {"x": 24, "y": 32}, {"x": 48, "y": 40}]', '{"a": 1}')
_MOST_CHOICES = 4


def fallback_cases(first: Case, input_sources: InputSources, paths: Sequence[str]) -> Iterator[Case]:
    """Yield other cases that may get a node to run, such as with text, optional links or other choices."""
    yield from in_other_families(first)
    inputs = first.node.inputs
    for maker, _ in filter(None, (source.maker for source in first.links.values())):
        kinds = {name: first.node.input(name).kind for name, source in first.links.items() if not source.maker}
        slots = {name: maker.node.outputs.index(kind) for name, kind in kinds.items() if kind in maker.node.outputs}
        if together := {name: Source("", maker=(maker, slot), is_guess=True) for name, slot in slots.items()}:
            yield replace(first, links=first.links | together)  # Tiles and their layout must come from one node.
    absent = (one for one in inputs if one.optional and one.name not in first.values)
    optional = {one.name: sources[0] for one in absent if (sources := input_sources.sources(one))}
    blank = [one for one in inputs if one.kind == "STRING" and not (one.optional or first.values.get(one.name))]
    for text in _TEXTS if blank else ():
        yield _with(first, {one.name: text for one in blank})
    for one in (one for one in inputs if one.optional and first.values.get(one.name) == ""):
        yield from (_with(first, {one.name: text}) for text in _TEXTS[:2])
    for name, source in optional.items():
        yield replace(first, links=first.links | {name: source})
    if len(optional) > 1:
        yield replace(first, links=first.links | optional)
    if zeros := {n: type(v)(1) for n, v in first.values.items() if _could_be_one(first.node.input(n), v)}:
        yield _with(first, zeros)
    possible = {name: input_sources.sources(first.node.input(name)) for name in first.links}
    for number in range(1, max(map(len, possible.values()), default=0)):
        yield replace(first, links={name: each[number % len(each)] for name, each in possible.items()})
    for batch in (2, 9) if kinds_in(first) & SIZED else ():
        yield replace(first, data_shape=replace(first.data_shape, batch=batch))
    for one in filter(names_a_file, inputs):
        yield from (_with(first, {one.name: path}) for path in paths)
    for one in (one for one in inputs if one.name in first.values):
        yield from filter(
            None, (input_sources.in_branch(first, one.name, option) for option in one.branches[:_MOST_CHOICES])
        )
        others = [choice for choice in usable_choices(one) if choice != first.values[one.name]]
        yield from (_with(first, {one.name: choice}) for choice in others[:_MOST_CHOICES])


def in_other_families(case: Case) -> Iterator[Case]:
    """Yield the case with the models and the latent of each later family, if the node takes such an input."""
    families = OTHER_FAMILIES[(("sd15", *OTHER_FAMILIES).index(case.data_shape.family)) :]
    for family in families if kinds_in(case) & {*MODEL_KINDS, "LATENT"} else ():
        label = model_families().families[family].label
        change = f"on a stand-in for {label}" if kinds_in(case) & MODEL_KINDS else f"on a latent of {label}"
        yield replace(case, data_shape=replace(case.data_shape, family=family), change=change)


def at_the_usual_size(case: Case) -> Case | None:
    """Return the case with larger images, up to the 512 pixels that many defaults assume.

    Return None if the case has that size already, or has no image.
    """
    # The cost of attention grows with the fourth power of the side.
    scale = USUAL_SIDE // (128 if _may_sample(case) else 64)
    if case.data_shape.height >= USUAL_SIDE // 2 or not kinds_in(case) & SIZED:
        return None
    width, height = (side // 8 * 8 * scale + side % 8 for side in (case.data_shape.width, case.data_shape.height))
    return replace(case, data_shape=replace(case.data_shape, width=width, height=height))


def _may_sample(case: Case) -> bool:
    """Return whether the node, or one of the pack's nodes that feed it, takes a diffusion model or a guider."""
    makers = (source.maker[0] for source in case.links.values() if source.maker)
    return bool(kinds_in(case) & {"MODEL", "GUIDER"}) or any(map(_may_sample, makers))


def kinds_in(case: Case) -> set[str]:
    """Return the types of generated data that a case links to, which its `DataShape` applies to."""
    return {source.kind for source in case.links.values()}


def names_a_file(one: Input) -> bool:
    """Return whether an input is a one-line text whose name suggests a file or a folder."""
    return one.kind == "STRING" and not one.options.get("multiline") and bool(_NAMES_A_FILE.search(one.name))


def _could_be_one(one: Input, value: object) -> bool:
    high = one.limit("max")
    return one.kind in ("INT", "FLOAT") and value == 0 and (high is None or high >= 1)


def _with(case: Case, values: dict[str, object]) -> Case:
    return replace(case, values=case.values | values)
