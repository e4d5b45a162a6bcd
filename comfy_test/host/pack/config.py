"""The reader of comfy-test.toml, and of the parts of comfy-env's files that comfy-test uses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any

from comfy_test.comfyui.model_families import model_families
from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.pack.toml_tables import entry, read_toml, validated
from comfy_test.host.settings.lanes import lanes
from comfy_test.model.codes import CODES, RETIRED_CODES
from comfy_test.model.config import (
    CONFIG_FILE_NAMES,
    CONFIG_SCHEMA,
    ConfigFile,
    PeerPack,
    PlatformTestConfig,
    TestConfig,
    home_of,
    plain_key,
    unknown_key,
)
from comfy_test.model.finding import Finding, finding
from comfy_test.model.lane import lane_named
from comfy_test.model.levels import DEFAULT_LEVELS, LEVELS, level_named, with_needs

CONFIG_NAME = CONFIG_FILE_NAMES[0]
_ENV_FILES = ("comfy-env.toml", "comfy-env-root.toml")
_NO_EFFECT = {
    "name": "a pack's name is its folder's",
    "timeout": "the limit for a workflow is `timeout` under [test.workflows]",
    "cpu_only": "lanes are chosen under [test.lanes]",
}


@dataclass(frozen=True)
class PackConfig:
    """A pack's validated config, merged with the settings from comfy-env's files."""

    test: TestConfig = field(default_factory=TestConfig)
    file: Path | None = None
    levels: tuple[str, ...] = DEFAULT_LEVELS
    lanes: tuple[str, ...] = ("linux-cpu",)
    """The ids of the lanes for CI."""
    lane_tables: dict[str, PlatformTestConfig] = field(default_factory=dict)
    env_vars: dict[str, str] = field(default_factory=dict)
    peers: dict[str, PeerPack] = field(default_factory=dict)
    cuda_packages: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()


def find_config(root: Path) -> Path | None:
    """Return the pack's comfy-test.toml, in any letter case, or None."""
    return next((path for path in sorted(root.iterdir(), reverse=True) if path.name.lower() == CONFIG_NAME), None)


def read_config(root: Path, files: Iterable[str] = (), file: Path | None = None) -> PackConfig:
    """Return the config of the pack at `root`, from `file` or else its own file. With no file, return the defaults."""
    file = file or find_config(root)
    env_vars, peers = {}, {}
    for path in (root / name for name in _ENV_FILES if (root / name).is_file()):
        table = read_toml(path)
        ours = {"env_vars": entry(table, "env_vars") or {}, "node_packs": entry(table, "node_packs", "node_reqs") or {}}
        parsed = validated(ConfigFile, ours, path)
        env_vars.update(parsed.env_vars)
        peers.update(parsed.node_packs)
    cuda_packages = tuple(dict.fromkeys(_cuda_packages(root, files)))
    if file is None:
        return PackConfig(env_vars=env_vars, peers=peers, cuda_packages=cuda_packages)

    document = read_toml(file)
    if isinstance(version := entry(document, "schema"), int) and version > CONFIG_SCHEMA:
        raise ConfigError(f"{file} has format {version}, and this comfy-test reads up to {CONFIG_SCHEMA}. Update it.")
    test_table = entry(document, "test")
    lane_tables, unknown_keys = _take_lane_tables(test_table, file) if isinstance(test_table, dict) else ({}, [])
    parsed = validated(ConfigFile, document, file)
    try:
        for rule in parsed.test.ignore:
            if rule.code not in (*CODES, *RETIRED_CODES):
                raise unknown_name("finding code", rule.code, CODES)
        return PackConfig(
            _with_family_keys(parsed.test),
            file,
            levels_in(parsed.test.levels, hook=parsed.test.custom is not None),
            _lanes_for_ci(parsed.test, lane_tables),
            lane_tables,
            env_vars | parsed.env_vars,
            peers | parsed.node_packs,
            cuda_packages,
            tuple(_keys_with_no_effect(parsed.test, lane_tables, unknown_keys, file)),
        )
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None


def _with_family_keys(test: TestConfig) -> TestConfig:
    """Return the table with each family of [test.stand_ins] as its key, so that `SD 1.5` becomes `sd15`."""
    if not test.stand_ins.families:
        return test
    known = model_families().families
    keys = {_letters(spelling): key for key, family in known.items() for spelling in (key, family.label)}
    families = {}
    for model, name in test.stand_ins.families.items():
        if _letters(name) not in keys:
            raise ConfigError(
                f"Under [test.stand_ins], {model} has the unknown family '{name}'. Choose from: {', '.join(known)}."
            )
        families[model] = keys[_letters(name)]
    return test.model_copy(update={"stand_ins": test.stand_ins.model_copy(update={"families": families})})


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def levels_in(names: Iterable[str] | None, hook: bool) -> tuple[str, ...]:
    """Return the named levels with those that they need. A hook adds `custom`, which `all` alone does not include."""
    spellings = DEFAULT_LEVELS if names is None else [name for name in names if name.strip()]
    if not spellings:
        raise ConfigError("The list of levels is empty. Name at least one, or leave the list out.")
    groups = {"all": [name for name, level in LEVELS.items() if level.in_all], "default": list(DEFAULT_LEVELS)}
    chosen = [level for name in spellings for level in groups.get(plain_key(name)) or [level_named(name)]]
    return with_needs([*chosen, "custom"] if hook else chosen)


def _take_lane_tables(test: dict[str, Any], file: Path) -> tuple[dict[str, PlatformTestConfig], list[str]]:
    """Remove and return the lanes' tables in [test], and the unknown keys that are clearly not misspellings."""
    known = [*TestConfig.key_names(), *(lane.key for lane in lanes())]
    tables, unknown_keys = {}, []
    for key in [key for key in test if plain_key(key) not in TestConfig.key_names()]:
        value = test.pop(key)
        try:
            lane = lane_named(key, lanes()).id
        except ConfigError:
            if isinstance(value, dict) or home_of(key) or get_close_matches(plain_key(key), known, cutoff=0.6):
                raise ConfigError(f"{file}: {unknown_key(key, known)}") from None
            unknown_keys.append(key)
            continue
        if isinstance(value, bool):
            raise ConfigError(f"{file}: The key '{key}' is in the wrong table. It belongs under [test.platforms].")
        if lane in tables:
            raise ConfigError(f"{file}: Lane {lane} has two tables, one of them [test.{key}]. Keep one.")
        tables[lane] = validated(PlatformTestConfig, value, file, within=("test", key))
    return tables, unknown_keys


def _lanes_for_ci(test: TestConfig, tables: dict[str, PlatformTestConfig]) -> tuple[str, ...]:
    listed: list[str] | None = None
    switches = {}
    for key, value in [*(test.platforms or {}).items(), *(test.lanes or {}).items()]:
        if plain_key(key) in ("platforms", "lanes") and not isinstance(value, bool):
            listed = [*(listed or ()), *(lane_named(name, lanes()).id for name in value)]
        elif home_of(key) and plain_key(key) not in ("platforms", "lanes"):
            raise unknown_key(key, [])
        elif isinstance(value, bool):
            switches[lane_named(key, lanes()).id] = value
        else:
            raise unknown_name("key", key, ("lanes", "platforms"))
    if listed is None:
        # If the config uses booleans, each lane that existed in that format is on unless it is switched off.
        listed = [lane.id for lane in lanes() if lane.on_unless_off] if switches else ["linux-cpu"]
    switches |= {lane: table.enabled for lane, table in tables.items() if table.enabled is not None}
    return tuple(lane.id for lane in lanes() if switches.get(lane.id, lane.id in listed))


def _keys_with_no_effect(
    test: TestConfig, tables: dict[str, PlatformTestConfig], unknown_keys: list[str], file: Path
) -> Iterator[Finding]:
    for key in unknown_keys:
        message = f"`{key}` under [test] is not a key that comfy-test knows, and has no effect."
        yield finding("warning", "config-no-effect", message, "Remove the key.", file=file.name)
    reasons = {f"`{key}` under [test]": why for key, why in _NO_EFFECT.items() if key in test.model_fields_set}
    if test.workflow_table.screenshot is not None:
        reasons["`screenshot`"] = "every workflow is captured"
    if test.workflow_table.rocm is not None:
        reasons["`rocm`"] = "no lane has that backend"
    if test.workflow_table.gpu is not None and test.workflow_table.cuda is not None:
        reasons["`gpu`"] = "`cuda` takes its place"
    if test.workflows and test.workflow:
        reasons["[test.workflow]"] = "[test.workflows] takes its place"
    for rule in test.ignore:
        if rule.code in RETIRED_CODES:
            reasons[f"`{rule.code}` under `ignore`"] = "that rule has been removed"
    portable = {lane.id for lane in lanes() if lane.image and lane.image.portable}
    if any(table.comfyui_portable_version is not None for lane, table in tables.items() if lane not in portable):
        reasons["`comfyui_portable_version`"] = "its table is not that of a portable lane"
    for key, why in reasons.items():
        message = f"{key} has no effect: {why}."
        yield finding("note", "config-no-effect", message, "Remove it from the config.", file=file.name)


def _cuda_packages(root: Path, files: Iterable[str]) -> Iterator[str]:
    for path in files:
        cuda = entry(read_toml(root / path), "cuda") if PurePosixPath(path).name == _ENV_FILES[0] else None
        packages = (entry(cuda, "packages") or []) if isinstance(cuda, dict) else []
        for name in packages if isinstance(packages, list) else [packages]:
            yield str(name).strip().replace("-", "_")
