"""Sizes, limits and the choice of network as they are typed."""

import re

from comfy_test.errors import ConfigError, unknown_name

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([mg])i?b?", re.IGNORECASE)
_NETWORKS = ("open", "none")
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


def is_offline(network: str | None) -> bool:
    if network and network.strip().lower() not in _NETWORKS:
        raise unknown_name("network", network, _NETWORKS)
    return (network or "").strip().lower() == "none"


def limits_in(*lists: str) -> dict[str, int]:
    """Fields of the job's limits, from lists such as `boot=900,hook=5`."""
    return dict(_limit_in(setting) for text in lists for setting in text.split(",") if setting.strip())


def _limit_in(setting: str) -> tuple[str, int]:
    name, _, text = (part.strip() for part in setting.partition("="))
    if not (field := _FIELDS.get(name.lower().replace("_", "-"))):
        raise unknown_name("limit", name, _FIELDS)
    if field.endswith("_bytes"):
        return field, size_in(f"--limit {name}", text)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        unit = " of seconds" * field.endswith("_seconds")
        raise ConfigError(f"--limit {name} takes a whole number{unit} from 1 to 999999999, not '{text}'.")
    return field, int(text)
