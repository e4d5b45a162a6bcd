"""The JSON Schema of comfy-test.toml: the model's own, with the names of levels, lanes and findings filled in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import NullableSchema, WithDefaultSchema

from comfy_test.host.lanes import lanes
from comfy_test.model.codes import CODES
from comfy_test.model.config import ConfigFile, PlatformTestConfig
from comfy_test.model.levels import LEVELS


def config_schema() -> dict[str, Any]:
    schema = ConfigFile.model_json_schema(schema_generator=_ForToml)
    names = [name for lane in lanes() for name in (lane.id, lane.key, *lane.aliases)]
    lane_names = _spellings([*names, *(name.replace("cuda", "gpu") for name in names)])
    definitions = schema["$defs"]
    definitions |= {
        "PlatformTestConfig": PlatformTestConfig.model_json_schema(schema_generator=_ForToml),
        "Level": {"enum": _spellings([*LEVELS, "all"])},
        "Lane": {"enum": lane_names},
        "Code": {"enum": list(CODES)},
        "Lanes": {
            "type": "object",
            "properties": dict.fromkeys(("lanes", "platforms"), _one_or_many(_ref("Lane"))),
            "propertyNames": {"anyOf": [_ref("Lane"), {"enum": ["lanes", "platforms"]}]},
            "additionalProperties": {"enum": [True, False, "true", "false"]},
        },
    }
    definitions["IgnoreRule"]["properties"]["code"] = _ref("Code")
    lane_choice = {"anyOf": [_ref("Lanes"), {"type": "array", "items": _ref("Lane")}]}
    keys = definitions["TestConfig"]["properties"]
    for key, form in {
        "levels": _one_or_many(_ref("Level")),
        "ignore": _one_or_many({"anyOf": [_ref("Code"), _ref("IgnoreRule")]}),
        "lanes": lane_choice,
        "platforms": lane_choice,
    }.items():
        keys[key] = {"description": keys[key]["description"], **form}
    definitions["TestConfig"]["patternProperties"] = {f"^({'|'.join(lane_names)})$": _ref("PlatformTestConfig")}
    return {"$schema": _ForToml.schema_dialect, **schema}


class _ForToml(GenerateJsonSchema):
    """TOML has no null, and a table's defaults are those of its keys."""

    def nullable_schema(self, schema: NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        plain = isinstance(schema.get("default"), str | int)
        return super().default_schema(schema) if plain else self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _spellings(names: Iterable[str]) -> list[str]:
    return sorted({form for name in names for form in (name.replace("-", "_"), name.replace("_", "-"))})


def _ref(name: str) -> JsonSchemaValue:
    return {"$ref": f"#/$defs/{name}"}


def _one_or_many(item: JsonSchemaValue) -> JsonSchemaValue:
    return {"anyOf": [item, {"type": "array", "items": item}]}
