"""Test cases for a node, which each give its values, its links and how the graph is submitted."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from comfy_test.runner.diagnosis.exceptions import is_model
from comfy_test.runner.levels.exercise.data import DataShape
from comfy_test.runner.levels.exercise.definitions import Definition, Input

_PLACEHOLDER = re.compile(r"put[_ ].*here", re.IGNORECASE)

Way = Literal["frontend", "api", "subgraph", "twice", "linked"]
Sort = Literal["start", "data", "family", "absent", "present", "choice", "low", "high", "text", "way"]


@dataclass(frozen=True)
class Source:
    """Where a linked input gets its value: from generated data of a type, a fixed value, or another node."""

    kind: str
    """The key in MAKERS of the generated data. It is empty for a fixed value and for another node."""
    fixed: Any = None
    maker: tuple[Case, int] | None = None
    """The case of a pack's node that supplies the value, and the index of its output.

    That node gets the same `DataShape` as the node under test, so that, for example, a box fits its image.
    """
    is_guess: bool = False
    """Whether the input's type says too little about its content to be sure that this value suits the node."""


@dataclass(frozen=True)
class Case:
    """One way to run a node, with the words that describe it in a finding."""

    node: Definition
    values: dict[str, Any]
    links: dict[str, Source]
    data_shape: DataShape = field(default_factory=DataShape)
    way: Way = "frontend"
    sort: Sort = "start"
    change: str = "with its defaults"
    varied: str | None = None
    """The name of the input that this case changes, if it changes one."""
    consumes_outputs: bool = True
    refuses_sd15: bool = False
    """Whether the node has said that it can't work with SD 1.5."""
    has_few_steps: bool = field(default=False, compare=False)
    """Whether a sampler's schedule is thinned out to save time."""
    asks_for_nothing: bool = False
    """Whether the change is a 0 or less, an empty text, an empty range, or a widget's value left out."""


def starting_value(one: Input) -> Any:
    """Return the value that an input has in a newly added node, kept within the input's own limits."""
    default = one.options.get("default")
    if one.kind == "COMBO":
        choices = usable_choices(one)
        return default if default in choices else choices[0]
    if one.kind == "STRING":
        return default if isinstance(default, str) else ""
    if one.kind == "BOOLEAN":
        return bool(default)
    if one.kind not in ("INT", "FLOAT"):
        return default
    number = given if (given := one.limit("default")) is not None else 0 if one.is_widget else 1
    low, high = one.limit("min"), one.limit("max")
    number = max(number, number if low is None else low)
    number = min(number, number if high is None else high)
    return int(number) if one.kind == "INT" else float(number)


def usable_choices(one: Input) -> list[Any]:
    """Return a list input's choices, except placeholders and the models that are not mounted or not small.

    A large model would take minutes and gigabytes, and a file such as `put_luts_here` exists only to keep its folder.
    """
    plain = (choice for choice in one.choices if not isinstance(choice, list | dict))
    unusable = {
        c for c in one.choices if isinstance(c, str) and (is_model(c) or _PLACEHOLDER.match(c))
    } - one.small_models
    return [choice for choice in plain if choice not in unusable]
