"""The reader of TOML config tables. Each error is one line that names the file, the key and the cause."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import ValidationError

from comfy_test.errors import ConfigError
from comfy_test.model.config import Table, plain_key

MAX_CONFIG_BYTES = 2**20

_T = TypeVar("_T", bound=Table)
_WORDS = {"Input should": "It should", "tuple": "list", "Tuple": "The list", "dictionary": "table"}


def read_toml(file: Path) -> dict[str, Any]:
    """Return the content of a TOML file, or raise ConfigError with the reason why it can't be read."""
    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise ConfigError(f"{file} is over {MAX_CONFIG_BYTES >> 20} MiB, which is too large for a config.")
        return tomli.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{file} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        # The line is escaped, because the error is often a character that looks right, such as a no-break space.
        line = error.doc.split("\n")[error.lineno - 1]
        raise ConfigError(f"{file} is not valid TOML: {error}. The line is {line!a:.120}.") from None
    except RecursionError:
        raise ConfigError(f"{file} is not valid TOML: it is nested too deeply.") from None


def entry(table: dict[str, Any], *keys: str) -> Any:
    """Return the value of the first of `keys` that the table has in any spelling, or None."""
    plain = {plain_key(key): value for key, value in table.items()}
    return next((plain[key] for key in keys if key in plain), None)


def validated(model: type[_T], table: Any, file: Path, within: Sequence[str] = ()) -> _T:
    """Return a table as a model, or raise ConfigError. `within` are the keys that lead to `table`."""
    try:
        return model.model_validate(table)
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    except ValidationError as error:
        # A key may take several forms. The error with the deepest path belongs to the form that the user meant.
        fault = max(reversed(error.errors()), key=lambda fault: len(_keys(table, fault["loc"])))
        place = ".".join(key for key in (*within, *_keys(table, fault["loc"])) if isinstance(key, str))
        if fault["type"] == "missing":
            raise ConfigError(f"{file}: {place or 'it'} lacks the key '{fault['loc'][-1]}'.") from None
        expected = fault["msg"].split(" or instance of")[0].split(", unable to")[0].split(" after validation")[0]
        for theirs, ours in _WORDS.items():
            expected = expected.replace(theirs, ours)
        if type(fault["input"]) in (int, float) and fault["type"] in ("string_type", "tuple_type"):
            expected = "It should be text, in quotes"
        value = json.dumps(fault["input"], ensure_ascii=False, default=str)
        raise ConfigError(f"{file}: {place} = {value:.80}. {expected}.") from None


def _keys(table: Any, location: Sequence[str | int]) -> list[str | int]:
    """Return the user's own keys in a pydantic error's path, which also has the names of the types that it tried."""
    keys = []
    for part in location:
        if isinstance(table, dict) and (value := entry(table, plain_key(str(part)))) is not None:
            table = value
        elif isinstance(table, list) and isinstance(part, int):
            table = table[part]
        else:
            continue
        keys.append(part)
    return keys
