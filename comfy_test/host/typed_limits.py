"""Sizes and limits as they are typed."""

import re

from comfy_test.errors import ConfigError, unknown_name

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([mg])i?b?", re.IGNORECASE)
_FIELDS = {
    "install": "install_seconds",
    "boot": "boot_seconds",
    "constructors": "constructors_seconds",
    "hook": "hook_seconds",
    "run": "run_seconds",
    "processes": "processes",
    "log-lines": "log_lines",
    "log-size": "log_bytes",
    "output-files": "output_files",
    "output-size": "output_bytes",
    "workflow-size": "workflow_bytes",
}


def size_in(flag: str, text: str) -> int:
    if not (match := _SIZE.fullmatch(text.strip())) or not float(match[1]):
        raise ConfigError(f"{flag} takes a size such as 512m or 8g, not '{text}'.")
    return int(float(match[1]) * 2 ** (20 if match[2].lower() == "m" else 30))


def limit_in(setting: str) -> tuple[str, int]:
    """A field of the job's limits, and its value."""
    name, _, text = (part.strip() for part in setting.partition("="))
    if not (field := _FIELDS.get(name.lower().replace("_", "-"))):
        raise unknown_name("limit", name, _FIELDS)
    if field.endswith("_bytes"):
        return field, size_in(f"--limit {name}", text)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        unit = " of seconds" * field.endswith("_seconds")
        raise ConfigError(f"--limit {name} takes a whole number{unit} from 1 to 999999999, not '{text}'.")
    return field, int(text)
