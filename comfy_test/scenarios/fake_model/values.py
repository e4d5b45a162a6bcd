"""Generates a value that matches a JSON Schema.

hypothesis-jsonschema generates the value. This module narrows the schema, so that a person can read the value.
"""

from __future__ import annotations

import random
import threading
from contextlib import suppress
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import HypothesisException
from hypothesis_jsonschema import from_schema
from jsonschema import Draft7Validator, SchemaError
from platformdirs import user_cache_path

from comfy_test.errors import ConfigError

_WORDS = "amber harbour quiet lantern misty orchard copper meadow velvet glacier paper comet willow ember".split()  # noqa: SIM905
_DEEPEST_RECURSION = 2
_MOST_PARTS = 20_000
_MAPS = ("properties", "patternProperties")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_SINGLES = ("items", "additionalProperties", "not")
_DRAWING = threading.Lock()

set_hypothesis_home_dir(user_cache_path("comfy-test") / "hypothesis")


def phrase(rng: random.Random, words: int = 3) -> str:
    """Return a few random words, with the first one capitalized."""
    return " ".join(rng.sample(_WORDS, words)).capitalize()


def value_of(schema: Any, rng: random.Random) -> Any:
    """Return a value that matches a schema, and a readable one if possible. Raise ConfigError if there is none."""
    for readable in (True, False):
        plain = _Rewriter(schema, rng if readable else None).rewritten(schema, ())
        with suppress(HypothesisException, SchemaError, LookupError, TypeError), _DRAWING:
            Draft7Validator.check_schema(plain)
            return _draw(plain, rng)
    raise ConfigError("No value can be made up for this JSON Schema: it is not valid, or nothing meets it.")


def _draw(schema: Any, rng: random.Random) -> Any:
    drawn: list[Any] = []

    @seed(rng.getrandbits(32))
    @settings(
        max_examples=3,  # The first is always the simplest.
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(from_schema(schema))
    def keep(value: Any) -> None:
        drawn.append(value)

    keep()
    return drawn[-1]


class _Rewriter:
    """Rewrites a schema as draft 7 without references, which hypothesis-jsonschema needs.

    If it is given a random generator, it also narrows the schema to readable values.
    """

    def __init__(self, root: Any, rng: random.Random | None) -> None:
        self._root, self._rng, self._parts = root, rng, 0

    def rewritten(self, schema: Any, within: tuple[str, ...]) -> Any:
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise ConfigError(f"The JSON Schema has over {_MOST_PARTS} parts once its references are followed.")
        if not isinstance(schema, dict):
            return schema
        out = {key: part for key, part in schema.items() if key not in ("$ref", "$defs", "definitions", "$schema")}
        if "$ref" in schema:
            reference = str(schema["$ref"])
            if within.count(reference) >= _DEEPEST_RECURSION:
                return False
            target = self._target(reference)
            return self.rewritten(target | out if isinstance(target, dict) else target, (*within, reference))
        for key, part in out.items():
            if key in _MAPS and isinstance(part, dict):
                out[key] = {name: self.rewritten(each, within) for name, each in part.items()}
            elif key in _LISTS and isinstance(part, list):
                out[key] = [self.rewritten(each, within) for each in part]
            elif key in _SINGLES:
                out[key] = self.rewritten(part, within)
        if "prefixItems" in out:
            out["additionalItems"], out["items"] = out.get("items", False), out.pop("prefixItems")
        return _narrowed(out, self._rng) if self._rng and not {"enum", "const"} & {*out} else out

    def _target(self, reference: str) -> Any:
        target = self._root
        with suppress(LookupError, TypeError, ValueError):
            if reference.startswith("#"):
                for part in reference.split("/")[1:]:
                    target = target[int(part) if isinstance(target, list) else part.replace("~1", "/")]
                return target
        raise ConfigError(f"The JSON Schema refers to '{reference}', which is not in it.")


def _narrowed(schema: dict[str, Any], rng: random.Random) -> dict[str, Any]:
    kinds = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    if "object" in kinds or "properties" in schema:
        properties = schema.get("properties", {})
        required = [*schema.get("required", ()), *(name for name, part in properties.items() if part is not False)]
        return schema | {"required": list(dict.fromkeys(required)), "additionalProperties": False}
    if "array" in kinds and isinstance(schema.get("items"), dict):
        count = max(schema.get("minItems", 0), min(2, schema.get("maxItems", 2)))
        return schema | {"minItems": count, "maxItems": count}
    if "string" in kinds and not {"pattern", "format"} & {*schema}:
        shortest, longest = schema.get("minLength", 0), schema.get("maxLength")
        texts = {phrase(rng).ljust(shortest, "o")[:longest] for _ in range(8)}
        return schema | {"enum": sorted(texts)}
    if {"integer", "number"} & {*kinds} and not any("imum" in key for key in schema):
        return schema | {"minimum": 1, "maximum": 100}
    return schema
