"""The only code that decides which parts of a run may be published."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from comfy_test.errors import ConfigError
from comfy_test.host.io.masking import holds_secret
from comfy_test.host.output.derived import EVENTS
from comfy_test.model.lock import LOCK
from comfy_test.model.secrets import MASK, SHORTEST_GUESS, is_secret_variable, logins_in

_ALLOWED = re.compile(
    r"results\.json|index\.html|junit\.xml|lock\.json|events\.jsonl|install\.jsonl|comfy-test\.toml"
    r"|(models|javascript)\.json|(session|server|crash_dump|first-attempt)\.log|logs/[^/]+\.(log|csv)"
    r"|screenshots/[^/]+\.png|videos/[^/]+/[^/]+\.(mp4|json|jpg|png)|outputs/[^/]+/[^/]+"
    r"|(exercise|exercise/passing|neighbours|shrunk)/[^/]+\.json|exercise/[^/]+\.png|registry-archive\.txt"
)
_TEXT = (".json", ".jsonl", ".log", ".html", ".xml", ".csv", ".toml", ".txt")
_SHORTEST_AMBIENT = 16
"""The shortest value to search for if no run named its variable. A shorter value could occur by chance."""


def public_files(lane_folder: Path) -> Iterator[Path]:
    """Yield the files that comfy-test makes for its report. A hook's files, dot files and links stay private."""
    for folder, folders, files in os.walk(lane_folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(folder, name) for name in sorted(files) if not name.startswith(".")):
            if (
                file.is_file()
                and not file.is_symlink()
                and _ALLOWED.fullmatch(file.relative_to(lane_folder).as_posix())
            ):
                yield file


def make_public(copy: Path) -> None:
    """Remove the values of --env, and the paths of this machine, from a copy of a lane's folder."""
    lock = _lock_in(copy)
    source = str((lock.get("comfyui") or {}).get("source", ""))
    spellings = {f"{Path.home()}{os.sep}": f"~{os.sep}"} if Path.home().name else {}
    for path in (PurePosixPath(source), PureWindowsPath(source)):
        if path.is_absolute() and path.name:
            spellings = {source: path.name, **spellings}
    spellings |= {json.dumps(private)[1:-1]: json.dumps(public)[1:-1] for private, public in spellings.items()}
    for file in (file for file in copy.rglob("*") if file.suffix in _TEXT and file.is_file()):
        content = original = file.read_bytes()
        for private in sorted(spellings, key=len, reverse=True):
            content = content.replace(os.fsencode(private), os.fsencode(spellings[private]))
        if content != original:
            file.write_bytes(content)
    if (lock.get("settings") or {}).get("env"):
        (copy / LOCK).write_text(json.dumps(_without_values(_lock_in(copy)), indent=2, ensure_ascii=False), "utf-8")
        lines = (copy / EVENTS).read_bytes().splitlines(keepends=True) if (copy / EVENTS).is_file() else []
        if lines:
            (copy / EVENTS).write_bytes(b"".join(map(_public_event, lines)))


def require_no_secret(site: Path, places: Iterable[str]) -> None:
    """Raise ConfigError if a changed lane or an index has a secret of this shell. This runs just before a push."""
    lanes = [site / place for place in places]
    named = {name for lane in lanes for name in (_lock_in(lane).get("settings") or {}).get("secrets", ())}
    secrets = {name: forms for name, value in os.environ.items() if (forms := _secrets_of(name, value, name in named))}
    every = [form for forms in secrets.values() for form in forms]
    indexes = [file for folder in {site, *(lane.parent for lane in lanes)} for file in folder.iterdir()]
    for file in (*(file for lane in lanes for file in lane.rglob("*")), *indexes):
        if file.is_file() and holds_secret(file, every):
            name = next(name for name, forms in secrets.items() if holds_secret(file, forms))
            raise ConfigError(
                f"Nothing was published: {file.relative_to(site).as_posix()} holds the value of this shell's {name}. "
                f"Run again with --secret {name}, so that it is masked; or unset that variable if it is no secret."
            )


def _secrets_of(name: str, value: str, named_by_the_run: bool) -> list[str]:
    if named_by_the_run:
        return [form for form in (value, *logins_in([value])) if len(form) >= SHORTEST_GUESS]
    forms = logins_in([value]) or ([value] if is_secret_variable(name, value) and not Path(value).is_absolute() else [])
    return [form for form in forms if len(form) >= _SHORTEST_AMBIENT]


def _lock_in(lane_folder: Path) -> dict[str, Any]:
    """Return a lane's lock as JSON. It is empty for a run of comfy-test 0.4."""
    try:
        return dict(json.loads((lane_folder / LOCK).read_bytes())) if (lane_folder / LOCK).is_file() else {}
    except (ValueError, TypeError):
        raise ConfigError(f"The {LOCK} of {lane_folder.name} is damaged. Run the lane again.") from None


def _without_values(holder: dict[str, Any]) -> dict[str, Any]:
    settings = holder["settings"]
    return holder | {"settings": settings | {"env": dict.fromkeys(settings.get("env", ()), MASK)}}


def _public_event(line: bytes) -> bytes:
    if b'"run_planned"' not in line[:100]:
        return line
    entry = json.loads(line)
    return json.dumps(entry | {"event": _without_values(entry["event"])}, separators=(",", ":")).encode() + b"\n"
