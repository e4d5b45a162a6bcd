"""Generates the changes that real users make to a node that runs, one change at a time."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

from comfy_test.runner.levels.exercise.cases import Case, Sort, usable_choices
from comfy_test.runner.levels.exercise.data import PRIMITIVES, WORDS
from comfy_test.runner.levels.exercise.definitions import Input
from comfy_test.runner.levels.exercise.fallback_inputs import SIZED, kinds_in, names_a_file
from comfy_test.runner.levels.exercise.input_sources import InputSources

OTHER_SCRIPTS = "рыжая лиса 雪の中の狐 café 🦊"
MOST_CHOICES = 40
_MOST_SAMPLERS = 3
_SMALL = {"width": 128, "height": 128, "length": 9, "num_frames": 9}
_A_WAIT = re.compile(r"delay|sleep|wait|^seconds$", re.IGNORECASE)
_SHORT_WAIT = 0.01
SEED = re.compile(r"seed", re.IGNORECASE)
# A larger value of such an input costs more memory or time, but takes no other path through the code.
_AN_AMOUNT = re.compile(
    r"width|height|size|res|batch|count|amount|frame|step|iter|repeat|length|duration|radius|scale|multipl|factor"
    r"|num|pad|expand|grow|blur|kernel|sigma|rows|col|second|delay|wait|sleep|time|pixel",
    re.IGNORECASE,
)
_A_PLACE = re.compile(r"(^|_)([xy]\d?|left|right|top|bottom|start|end|offset|shift|index|skip)($|_)", re.IGNORECASE)
_LOWER_BOUND = re.compile(r"(^|[\W_])(min|minimum|low|lower|black|start|begin)($|[\W_])", re.IGNORECASE)
_UPPER_BOUND = re.compile(r"(^|[\W_])(max|maximum|high|upper|white|end|stop)($|[\W_])", re.IGNORECASE)
_LARGEST_SEED = 2**50
"""The frontend draws no larger seed, whatever the input allows."""
_FAR_BELOW = 100
_LARGEST_AMOUNT, _LARGEST_NUMBER = 128, 10_000


def variations_of(base: Case, input_sources: InputSources, seed: int) -> list[Case]:
    """Return the variations of a case that has run, with those most likely to find a fault first.

    Each input is varied once before any input is varied a second time.
    """
    draw = random.Random(f"{seed} {base.node.name}")
    each = [list(_input_variations(base, one, input_sources, draw)) for one in base.node.inputs]
    in_turns = [case for case in chain.from_iterable(zip_longest(*each)) if case]
    cases = [*_data_variations(base), *_submission_variations(base), *in_turns]
    return sorted(cases, key=lambda case: case.sort == "high")


def variations_in_branch(branch: Case, input_sources: InputSources, seed: int) -> list[Case]:
    """Return the variations of the inputs that an option of a dynamic combo has added."""
    inner = (
        case
        for case in variations_of(branch, input_sources, seed)
        if (case.varied or "").startswith(f"{branch.varied}.")
    )
    return [replace(case, change=f"{branch.change} and {case.change}") for case in inner]


def variations_of_new_data(linked: Case, known: Collection[str]) -> list[Case]:
    """Return the variations of the data that an optional link has brought in, but for the `known` changes."""
    return [replace(case, varied=None) for case in _data_variations(linked) if case.change not in known]


def with_plain_words(case: Case) -> Case:
    """Return the case with ordinary words in its varied input.

    If that case runs, the input takes free text and not a colour, a formula or JSON.
    """
    assert case.varied is not None
    return replace(case, values=case.values | {case.varied: WORDS})


def with_small_sizes(case: Case) -> Case:
    """Return a copy of a test case that runs faster, with a lower width, height, frame count and delay.

    The input that the case varies keeps its value.
    """
    numbers = {name: value for name, value in case.values.items() if type(value) in (int, float)}
    small: dict[str, float] = {name: _SHORT_WAIT for name in numbers if _A_WAIT.search(name)}
    if any(type(numbers.get(side)) is int for side in ("width", "height")):  # Otherwise a `length` is no video's.
        small |= {name: low for name, low in _SMALL.items() if type(numbers.get(name)) is int}
    lowest = {name: max(low, case.node.input(name).limit("min") or 0) for name, low in small.items()}
    lowest.pop(case.varied or "", None)
    lowered = {name: type(numbers[name])(min(numbers[name], low)) for name, low in lowest.items()}
    return replace(case, values=case.values | lowered)


def _data_variations(base: Case) -> Iterator[Case]:
    kinds, data_shape = kinds_in(base), base.data_shape
    has_pictures, side = bool(kinds & {"IMAGE", "VIDEO"}), data_shape.height
    changes: list[tuple[object, str, dict[str, Any]]] = [
        (kinds & SIZED and data_shape.batch == 1, "on a batch of 2", {"batch": 2}),
        (kinds & SIZED and data_shape.batch == 2, "on a batch of 1", {"batch": 1}),
        (has_pictures, "on a black picture", {"picture": "black"}),
        ("MASK" in kinds, "on an empty mask", {"mask": "empty"}),
        (kinds & SIZED, "on a picture that is wider than high", {"width": side * 3 // 2}),
        # ComfyUI's own nodes can't save a VIDEO that has an alpha channel or odd sides.
        ("IMAGE" in kinds and "VIDEO" not in kinds, "on a picture with an alpha channel", {"picture": "alpha"}),
        (
            kinds & {"IMAGE", "MASK"} and "VIDEO" not in kinds,
            "on a picture with odd sides",
            {"width": side + 3, "height": side + 13},
        ),
        (has_pictures, "on a white picture", {"picture": "white"}),
        ("MASK" in kinds, "on a full mask", {"mask": "full"}),
        (
            {"MASK", "IMAGE"} <= kinds and data_shape.batch == 1,
            "on 2 pictures with 1 mask",
            {"batch": 2, "one_mask": True},
        ),
        ("AUDIO" in kinds, "on mono sound", {"channels": 1}),
    ]
    for applies, change, fields in changes:
        if applies:
            yield replace(base, data_shape=replace(data_shape, **fields), sort="data", change=change)


def _submission_variations(base: Case) -> Iterator[Case]:
    yield replace(base, way="twice", sort="way", change="when it runs a second time")
    if "EXTRA_PNGINFO" in base.node.hidden:
        yield replace(base, way="api", sort="way", change="when it is posted to the API, which adds no workflow")
    if base.node.hidden & {"UNIQUE_ID", "PROMPT", "DYNPROMPT"}:
        yield replace(base, way="subgraph", sort="way", change='in a subgraph, where its id is such as "7:1"')
    if any(base.node.input(name).kind in PRIMITIVES for name in base.values):
        yield replace(base, way="linked", sort="way", change="when its widgets get their values from links")


def _input_variations(base: Case, one: Input, input_sources: InputSources, draw: random.Random) -> Iterator[Case]:
    name, present = one.name, one.name in base.values or one.name in base.links
    if one.optional and present:
        values, links = ({key: v for key, v in given.items() if key != name} for given in (base.values, base.links))
        without = replace(base, values=values, links=links, sort="absent", change=f"without `{name}`", varied=name)
        yield replace(without, asks_for_nothing=one.is_widget)  # The frontend always sends a widget's value.
    elif one.optional and input_sources.sources(one):
        yield replace(
            base,
            links=base.links | {name: input_sources.sources(one)[0]},
            sort="present",
            change=f"with `{name}` linked",
            varied=name,
        )
    for option in one.branches:
        if branch := input_sources.in_branch(base, name, option):
            yield replace(branch, sort="choice", varied=name)
    for sort, value in _values(one, input_sources, draw) if present else ():
        if name not in base.values or value != base.values[name]:
            change = f"with `{name}` = {json.dumps(value, ensure_ascii=False)[:80]}"
            case = replace(base, values=base.values | {name: value}, sort=sort, change=change, varied=name)
            yield replace(case, asks_for_nothing=sort != "choice" and _is_senseless(one, value))


def _is_senseless(one: Input, value: Any) -> bool:
    """Return whether a value is empty, is far below a positive default, or moves a bound to its range's far end."""
    usual = one.limit("default") or 0
    if not value or (one.kind != "STRING" and usual > 0 and (value < -1 or 0 < value < usual / _FAR_BELOW)):
        return True
    moved = (_LOWER_BOUND, one.limit("max")), (_UPPER_BOUND, one.limit("min"))
    return any(bound.search(one.name) and value == far_end for bound, far_end in moved)


def _values(one: Input, input_sources: InputSources, draw: random.Random) -> Iterator[tuple[Sort, Any]]:
    if one.kinds == ("BOOLEAN",):
        yield from (("choice", value) for value in (True, False))
    elif one.kinds == ("COMBO",):
        # Each further one of ComfyUI's own samplers or schedulers would run ComfyUI's code, and no more of the pack's.
        of_core = input_sources.samplers_in(one)
        choices = [choice for choice in usable_choices(one) if choice not in of_core]
        choices += draw.sample(of_core, min(len(of_core), _MOST_SAMPLERS))
        yield from (("choice", value) for value in draw.sample(choices, min(len(choices), MOST_CHOICES)))
    elif one.kinds == ("STRING",) and not names_a_file(one):
        yield from (("text", value) for value in (OTHER_SCRIPTS, ""))
    elif one.kinds in (("INT",), ("FLOAT",)):
        number = int if one.kind == "INT" else float
        low, high = one.limit("min"), one.limit("max")
        if low is not None and _is_worth_trying(one, low):
            yield "low" if low >= -1 else "high", number(low)
        if low is not None and high is not None and low < 0 < high:
            yield "low", number(0)
        if high is not None and _is_worth_trying(one, high):
            yield "high", number(min(high, max(_LARGEST_SEED, low or 0)) if SEED.search(one.name) else high)


def _is_worth_trying(one: Input, end: float) -> bool:
    """Return whether to try an end of an input's range.

    A huge end only means that there is no limit. A seed is the exception, as it is drawn from its whole range.
    """
    if SEED.search(one.name) or -1 <= end <= (one.limit("default") or 1):
        return True
    if _A_PLACE.search(one.name):
        return abs(end) < 64  # A larger position lies outside any generated image or batch.
    return abs(end) <= (_LARGEST_AMOUNT if _AN_AMOUNT.search(one.name) else _LARGEST_NUMBER)
