"""The COMFY_TEST_* variables, their defaults in ~/.comfy-test/settings.env, and the folders that they choose."""

from __future__ import annotations

import os
from pathlib import Path

from comfy_test.errors import ConfigError


def home() -> Path:
    """Return the user's folder of settings, ~/.comfy-test."""
    return Path.home() / ".comfy-test"


def load_settings_file() -> None:
    """Set the variables from settings.env, except those that the environment already has."""
    file = home() / "settings.env"
    if not file.is_file():
        return
    # This is imported late, because every command runs this function, even --help.
    from dotenv.parser import parse_stream

    try:
        with file.open(encoding="utf-8-sig") as stream:
            lines = list(parse_stream(stream))
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"{file} can't be read: {error.strerror}.") from None
    given = set(os.environ)
    for line in lines:
        # The parser counts blank lines as the start of the line that follows them.
        blank = line.original.string.removesuffix(line.original.string.lstrip()).count("\n")
        place = f"{file}, line {line.original.line + blank}"
        if line.error or (line.key and (line.value is None or not line.key.isidentifier())):
            raise ConfigError(f"{place}, is not KEY=VALUE. Correct it, or start it with #.")
        if line.value and min(line.value) < " ":  # A control character comes from a value such as "C:\temp\new".
            raise ConfigError(f"{place}: between double quotes, a backslash starts an escape. Use single quotes.")
        if line.key and line.value and line.key.upper() not in given:
            try:
                os.environ[line.key.upper()] = line.value
            except UnicodeEncodeError:
                raise ConfigError(f"{place}, has a character that this locale lacks. Set PYTHONUTF8=1.") from None


def value_of(name: str) -> str | None:
    """Return the value of COMFY_TEST_<name>, or None if it is unset or blank."""
    return os.environ.get(f"COMFY_TEST_{name}", "").strip() or None


def is_on(name: str) -> bool | None:
    """Return whether COMFY_TEST_<name> is 1, true or yes, or None if it is unset."""
    value = value_of(name)
    return None if value is None else value.lower() in ("1", "true", "yes")


def default_logs_folder(native: bool = False) -> Path:
    """Return the folder for runs if --logs is not given. Native runs have their own default."""
    usual = Path.home() / "comfy-test-logs" if native else _docker_root() / "logs"
    return Path(value_of("LOGS_DIR") or usual).expanduser()


def workspaces_folder() -> Path:
    """Return the folder for native workspaces, kept workspaces and kept clones."""
    return Path(value_of("WORKSPACE_DIR") or _docker_root() / "workspaces").expanduser()


def archives_folder() -> Path:
    """Return the default folder for the image archives of `docker build --save`."""
    return Path(value_of("DOCKER_ARTIFACT_PATH") or _docker_root() / "artifacts").expanduser()


def _docker_root() -> Path:
    return Path(value_of("DOCKER_ROOT") or home() / "docker")


def in_ci() -> bool:
    """Return whether this is a CI job. Every common CI service sets the variable CI."""
    return os.environ.get("CI", "").strip().lower() not in ("", "0", "false")
