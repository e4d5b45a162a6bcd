"""The reader of the pool file, which says where on a cluster lanes run."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.executors.kubernetes.pool import (
    AllowedImages,
    CudaPlacement,
    Mirrors,
    Pool,
    Resources,
    Table,
    Toleration,
    Volume,
)
from comfy_test.host.settings.data import read_yaml
from comfy_test.host.settings.env import home
from comfy_test.host.settings.sources import Sources, without_credentials
from comfy_test.model.config import plain_key
from comfy_test.model.stored import refuse_later

_TABLES: dict[str, type[Table]] = {
    "cuda": CudaPlacement,
    "images": AllowedImages,
    "mirrors": Mirrors,
    "models": Volume,
    "resources": Resources,
    "sidecar_resources": Resources,
    "tolerations": Toleration,
}
_AS_IN_KUBERNETES = {
    "runtimeclassname": "runtime_class",
    "priorityclassname": "priority_class",
    "claimname": "claim",
    "imagepullsecret": "pull_secret",
    "schema": "schema_version",
}


def read_pool(file: Path | None, namespace: str | None = None) -> Pool:
    """Return the pool from a file, or from the default file if it exists. `namespace` overrides the file's."""
    file = file.expanduser() if file else home() / "pool.yaml" if (home() / "pool.yaml").exists() else None
    document = read_yaml(file) or {} if file else {}
    try:
        table = _normalised(document, Pool, "The file")
        if str(version := table.get("schema_version", 1)).isdecimal():
            refuse_later("It", int(version), 1)
        if file and ("pod" in table or "pod" in table.get("cuda", {})):
            _type_patches(table, read_yaml(file, typed=True))
        pool = _validated(table)
        if file and pool.mirrors.ca_bundle:
            if not (bundle := file.absolute().parent / Path(pool.mirrors.ca_bundle).expanduser()).is_file():
                raise ConfigError(f"`mirrors.ca_bundle` names {bundle}, which is not a file.")
            pool = pool.model_copy(update={"mirrors": pool.mirrors.model_copy(update={"ca_bundle": str(bundle)})})
        if pool.registry:
            pool = pool.model_copy(update={"registry": Sources(registry=pool.registry.removesuffix("/")).registry})
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    return pool.model_copy(update={"namespace": _validated({"namespace": namespace}).namespace or pool.namespace})


def _type_patches(table: dict[str, Any], typed: dict[Any, Any]) -> None:
    """Replace the patches in `table` with those in `typed`, as Kubernetes needs their numbers and booleans."""
    for key, value in typed.items():
        if (name := plain_key(str(key))) == "pod" and name in table:
            table[name] = value
        elif name == "cuda" and isinstance(value, dict):
            _type_patches(table[name], value)


def _validated(table: dict[str, Any]) -> Pool:
    try:
        return Pool.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        if fault["type"] == "missing":
            raise ConfigError(f"`{place}` is missing.") from None
        names = fault["type"] == "string_pattern_mismatch"
        why = "A name is lower-case letters, digits and hyphens" if names else fault["msg"]
        why = why.removeprefix("Value error, ").replace("a valid tuple", "a list, each item after `- `")
        # A patch is too long to quote, and an address may have a login.
        given = "is wrong" if "pod" in fault["loc"][:2] else f"can't be {without_credentials(repr(fault['input']))}"
        raise ConfigError(f"`{place}` {given}. {why[0].upper()}{why[1:]}.") from None


def _normalised(given: Any, kind: type[Table], what: str) -> dict[str, Any]:
    """Return a table with its keys in the spelling of the model `kind`.

    Keys may be spelt as Kubernetes spells them, and a key with no value counts as absent.
    """
    names = [name for name in kind.model_fields if name != "schema_version"]
    if not isinstance(given, dict):
        raise ConfigError(f"{what} should be `key: value` lines, with the keys {', '.join(names)}.")
    known = {name.replace("_", ""): name for name in names}
    known |= {spelling: name for spelling, name in _AS_IN_KUBERNETES.items() if name in kind.model_fields}
    table: dict[str, Any] = {}
    for key, value in given.items():
        if (name := known.get(plain_key(key).replace("_", ""))) is None:
            raise unknown_name("key", key, names)
        if name in table:
            raise ConfigError(f"`{name}` is given twice, in two spellings.")
        if isinstance(value, str) and re.fullmatch(r"|~|null", value):
            continue
        if name == "tolerations" and isinstance(value, list):
            value = [_normalised(each, Toleration, "A toleration") for each in value]
        elif name in _TABLES and name != "tolerations":
            value = _normalised(value, _TABLES[name], f"`{name}`")
        table[name] = value
    return table
