"""~/.comfy-test/settings.env: standing values for the environment variables."""

from __future__ import annotations

import os
from pathlib import Path

from dotenv import dotenv_values

from comfy_test.errors import ConfigError


def home() -> Path:
    return Path.home() / ".comfy-test"


def load_settings_file() -> None:
    """The environment wins over the file."""
    file = home() / "settings.env"
    try:
        values = dotenv_values(file, encoding="utf-8-sig", interpolate=False)
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8. Save it as UTF-8.") from None
    for name, value in values.items():
        if value:
            os.environ.setdefault(name.upper(), value)


def is_on(name: str) -> bool | None:
    """None if the variable is unset."""
    value = os.environ.get(f"COMFY_TEST_{name}", "").strip().lower()
    return value in ("1", "true", "yes") if value else None


def default_logs_folder() -> Path:
    return Path(os.environ.get("COMFY_TEST_LOGS_DIR") or _docker_root() / "logs").expanduser()


def workspaces_folder() -> Path:
    return Path(os.environ.get("COMFY_TEST_WORKSPACE_DIR") or _docker_root() / "workspaces").expanduser()


def _docker_root() -> Path:
    return Path(os.environ.get("COMFY_TEST_DOCKER_ROOT") or home() / "docker")
