"""The parsers for the sizes, limits and network settings that users type."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_network
from urllib.parse import urlsplit

from comfy_test.errors import ConfigError, unknown_name

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([mg])i?b?", re.IGNORECASE)
_NETWORKS = ("open", "none")
EVERYWHERE = (("0.0.0.0/0", 0), ("::/0", 0))
_SERVER = re.compile(r"(?:(?P<name>\w[\w.-]*)|\[(?P<address>[0-9a-fA-F:]+)\])(?::(?P<port>[1-9][0-9]{0,4}))?", re.ASCII)
_URL = re.compile(r"\b(?:https?|git|ssh)://[^\s,;\"']+")
_PORTS = {"http": 80, "https": 443, "git": 9418, "ssh": 22}
_FIELDS = {
    "install": "install_seconds",
    "boot": "boot_seconds",
    "constructors": "constructors_seconds",
    "hook": "hook_seconds",
    "run": "run_seconds",
    "processes": "processes",
    "disk": "disk_bytes",
    "log-lines": "log_lines",
    "log-size": "log_bytes",
    "output-files": "output_files",
    "output-size": "output_bytes",
    "workflow-size": "workflow_bytes",
}


def size_in(flag: str, text: str) -> int:
    """Return the bytes in a size such as `512m` or `8g`. `flag` is named in the error for a wrong size."""
    if not (match := _SIZE.fullmatch(text.strip())) or not float(match[1]):
        raise ConfigError(f"{flag} takes a size such as 512m or 8g, not '{text}'.")
    return int(float(match[1]) * 2 ** (20 if match[2].lower() == "m" else 30))


def is_offline(network: str | None) -> bool:
    """Return whether the value of --network is `none`, or raise ConfigError if it is unknown."""
    if network and network.strip().lower() not in _NETWORKS:
        raise unknown_name("network", network, _NETWORKS)
    return (network or "").strip().lower() == "none"


def egress_in(*lists: str) -> tuple[tuple[str, int], ...]:
    """Return each host or network with its port, or with 0 for all, from lists such as `nas:8080,10.1.0.0/16`."""
    named = filter(None, (each.strip() for text in lists for each in text.split(",")))
    return tuple(server for text in named for server in (EVERYWHERE if text.lower() == "all" else [_server_in(text)]))


def servers_in(*texts: str) -> Iterator[tuple[str, int]]:
    """Yield the host and the port of each URL in the texts."""
    for found in _URL.findall(" ".join(texts)):
        with suppress(ValueError):
            if host := (url := urlsplit(found)).hostname:
                yield host, url.port or _PORTS[url.scheme]


def _server_in(text: str) -> tuple[str, int]:
    with suppress(ValueError):
        return str(ip_network(text, strict=False)), 0
    if not (match := _SERVER.fullmatch(text)) or int(match["port"] or 0) >= 2**16:
        raise ConfigError(f"--allow-egress takes HOST, HOST:PORT, a network such as 10.1.0.0/16, or all, not '{text}'.")
    return match["name"] or match["address"], int(match["port"] or 0)


def limits_in(*lists: str) -> dict[str, int]:
    """Return fields of the job's limits, from lists such as `boot=900,hook=5`."""
    return dict(_limit_in(setting) for text in lists for setting in text.split(",") if setting.strip())


def _limit_in(setting: str) -> tuple[str, int]:
    name, _, text = (part.strip() for part in setting.partition("="))
    if not (field := _FIELDS.get(name.lower().replace("_", "-"))):
        raise unknown_name("limit", name, _FIELDS)
    if field.endswith("_bytes"):
        return field, size_in(f"--limit {name}", text)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        unit = " of seconds" if field.endswith("_seconds") else ""
        raise ConfigError(f"--limit {name} takes a whole number{unit} from 1 to 999999999, not '{text}'.")
    return field, int(text)
