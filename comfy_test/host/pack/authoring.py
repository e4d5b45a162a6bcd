"""The help for writing a config: a first comfy-test.toml, and its JSON Schema.

The first config is based on the pack's files, and never runs less than having no config would.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import NullableSchema, WithDefaultSchema

from comfy_test.analysis.javascript.web_folder import find_web_dir
from comfy_test.analysis.source import WEIGHTS
from comfy_test.comfyui.workflows import nodes_of
from comfy_test.errors import ConfigError
from comfy_test.host.pack.checkout import Checkout, open_local, require_a_pack
from comfy_test.host.pack.config import CONFIG_NAME, find_config
from comfy_test.host.pack.workflow_peers import makers_in
from comfy_test.host.pack.workflows import discover
from comfy_test.host.settings.lanes import lanes
from comfy_test.model.codes import CODES
from comfy_test.model.config import CONFIG_SCHEMA, ConfigFile, PlatformTestConfig
from comfy_test.model.finding import counted, listed
from comfy_test.model.levels import LEVELS
from comfy_test.model.workflow import Workflow


def write_first_config(folder: Path, replace: bool) -> Path:
    """Write a short comfy-test.toml for a pack, and return its path."""
    pack = open_local(require_a_pack(folder))
    file = find_config(pack.root) or pack.root / CONFIG_NAME
    return write_init_file(file, "\n".join(_lines(pack)) + "\n", replace)


def write_init_file(file: Path, text: str, replace: bool) -> Path:
    """Write a file for `init`, and return its path. Raise ConfigError if it exists, unless `replace` is set."""
    if file.exists() and not replace:
        raise ConfigError(f"{file} is there already. Pass --force to replace it.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8", newline="\n")
    except OSError as error:
        raise ConfigError(f"{file} can't be written: {error.strerror}.") from None
    return file


def _lines(pack: Checkout) -> Iterator[str]:
    yield "# Every key is optional. `comfy-test schema` lists them all."
    yield f"schema = {CONFIG_SCHEMA}"
    yield "\n[test]"
    yield '# min_nodes_run = "80%"  # Fail if fewer of the nodes ran.'
    yield '# levels = ["default", "pytest", "upgrade", "registry"]  # The last three can fail a run only if listed.'
    if find_web_dir(pack.source):
        yield "# The pack has scripts. `comfy-test lint` checks them, and so does the level `javascript`."
    yield "\n[test.workflows]"
    if workflows := discover(pack.source).workflows:
        yield f"# Found {counted(len(workflows), 'workflow')}: {listed(_quoted(w.name) for w in workflows)}."
    else:
        yield "# No workflow was found, so nodes run only in generated graphs. Save some into example_workflows/."
    if peers := [_quoted(maker.name) for maker in makers_in(workflows, pack, [pack.source.project_name or pack.name])]:
        yield f"# They use other packs: {listed(peers)}. Pass --with-peers, or list those under [node_packs]."
    if heavy := [workflow for workflow in workflows if _models_in(workflow)]:
        models = dict.fromkeys(_quoted(model) for workflow in heavy for model in _models_in(workflow))
        yield f"# They name models: {listed(models)}. Pass --models, or declare those under [test.models]."
        yield "# Without its models, a workflow runs on stand-ins or is skipped. To leave such workflows out:"
        yield f"# cpu = {{ exclude = [{', '.join(_quoted(workflow.file) for workflow in heavy)}] }}"
    yield 'cpu = "all"'
    yield 'cuda = "all"'
    yield "timeout = 600  # Seconds per workflow."


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def _models_in(workflow: Workflow) -> list[str]:
    saved = (node.get("inputs" if workflow.shape == "api" else "widgets_values") for _, node in nodes_of(workflow))
    lists = (list(held.values()) if isinstance(held, dict) else held for held in saved)
    values = (value for held in lists if isinstance(held, list) for value in held)
    return [value for value in values if isinstance(value, str) and value.lower().endswith(WEIGHTS)]


def config_schema() -> dict[str, Any]:
    """Return the JSON Schema of comfy-test.toml, with the names of all levels, lanes and findings."""
    schema = ConfigFile.model_json_schema(schema_generator=_ForToml)
    names = [name for lane in lanes() for name in (lane.id, lane.key, *lane.aliases)]
    lane_names = _spellings([*names, *(name.replace("cuda", "gpu") for name in names)])
    definitions = schema["$defs"]
    definitions |= {
        "PlatformTestConfig": PlatformTestConfig.model_json_schema(schema_generator=_ForToml),
        "Level": {"enum": _spellings([*LEVELS, "all", "default"])},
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
    """A schema generator for TOML, which has no null. A table's defaults are shown on its keys."""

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
