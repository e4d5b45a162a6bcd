"""The known lanes: those in the shipped lanes.yaml, followed by the user's own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.settings.data import ROOT, pins, read_yaml
from comfy_test.host.settings.env import home, value_of
from comfy_test.model.config import TestConfig, plain_key
from comfy_test.model.lane import Lane, LaneImage, lane_named, plain_name
from comfy_test.model.stored import refuse_later

SCHEMA = 1
_OWN_KEYS = tuple(key for key in LaneImage.model_fields if key not in ("system", "portable"))
"""The keys that a user's lane may set. `system` and `portable` come from the lane that it extends."""
_ID = re.compile(r"[a-z0-9]+([_-][a-z0-9]+)*")


def lanes() -> tuple[Lane, ...]:
    """Return the shipped lanes, and then those in the user's lanes file."""
    named = value_of("LANES_FILE")
    file = Path(named).expanduser() if named else home() / "lanes.yaml"
    if not (named or file.exists()):
        return shipped_lanes()
    document = read_yaml(file) or {}
    try:
        return _extended(shipped_lanes(), document)
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None


@cache
def shipped_lanes() -> tuple[Lane, ...]:
    """Return the lanes that ship with comfy-test."""
    return tuple(Lane.model_validate(lane) for lane in yaml.safe_load((ROOT / "lanes.yaml").read_bytes())["lanes"])


def _extended(known: tuple[Lane, ...], document: Any) -> tuple[Lane, ...]:
    table = _table(document, ("schema", "lanes"), "The file")
    if not str(version := table.get("schema", SCHEMA)).isdecimal():
        raise ConfigError(f"`schema` is the file's format, a number such as {SCHEMA}.")
    refuse_later("It", int(version), SCHEMA)
    if not isinstance(entries := table.get("lanes") or [], list):
        raise ConfigError("`lanes` is a list: start each lane with `- id: NAME`.")
    for entry in entries:
        known = (*known, _own_lane(_table(entry, ("id", "extends", "label", "image"), "A lane"), known))
    return known


def _own_lane(entry: dict[str, Any], known: Sequence[Lane]) -> Lane:
    name = str(entry.get("id", "")).strip().lower()
    if not _ID.fullmatch(name):
        raise ConfigError(f"A lane's `id` is ASCII letters, digits and hyphens, as it names a folder; not '{name}'.")
    if any(plain_name(name) in lane.names for lane in known) or plain_key(name) in (*TestConfig.key_names(), "all"):
        raise ConfigError(f"The name '{name}' is taken. Give the lane another id.")
    parent = lane_named(str(entry.get("extends", "linux-cpu")), known)
    if parent.image is None:
        raise ConfigError(f"Lane {name} can't extend {parent.id}, which has no image. Extend a lane such as linux-cpu.")
    changes = _table(entry.get("image") or {}, _OWN_KEYS, f"The `image` of lane {name}")
    try:
        image = LaneImage.model_validate(parent.image.model_dump() | changes)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ConfigError(f"In lane {name}, `{fault['loc'][0]}` can't be {fault['input']!r}. {fault['msg']}.") from None
    if image.torch_build not in pins().torch_indexes:
        raise unknown_name("torch_build", image.torch_build, pins().torch_indexes)
    additions = (image.add_packages, image.remove_packages, image.compiler, image.cuda_toolkit)
    if image.system != "linux" and any(additions):
        raise ConfigError(f"Lane {name} extends {parent.id}, which takes no Debian package, compiler or toolkit.")
    if image.system == "wine" and image.torch_build in pins().cuda_builds:
        raise ConfigError(f"Lane {name} extends {parent.id}, and Wine has no CUDA.")
    if parent.simulated_gpu and image.torch_build in pins().cuda_builds:
        raise ConfigError(f"Lane {name} extends {parent.id}, which needs no CUDA build. Extend linux-cuda instead.")
    return Lane(
        id=name,
        key=plain_key(name),
        label=str(entry.get("label") or name),
        platform=parent.platform,
        backend="cuda" if image.torch_build in pins().cuda_builds else "cpu",
        simulated_gpu=parent.simulated_gpu,
        on_unless_off=False,
        image=image,
    )


def _table(given: Any, keys: Sequence[str], what: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ConfigError(f"{what} should be `key: value` lines, with the keys {', '.join(keys)}.")
    for key in given:
        if plain_key(key) not in keys:
            raise unknown_name("key", key, keys)
    return {plain_key(key): value for key, value in given.items()}
