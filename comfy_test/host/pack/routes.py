"""The files that each install route delivers, and the name of the folder that they go into.

.comfyignore is matched as git matches a .gitignore: a pattern decides the path that it names, not the paths below it.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from comfy_test.analysis.imports import own_imports
from comfy_test.analysis.source import PackSource
from comfy_test.host.pack.checkout import Checkout
from comfy_test.model.config import InstallRoute
from comfy_test.model.finding import Finding, finding
from comfy_test.model.job import JobPack

# pathspec lets `!docs` include `docs/a.log` again. To stop that, patterns and paths end in a character that no name
# has.
_END = "\0"
_TRAILING_SPACES = re.compile(r"((?:\\.|[^\\])*?) *")


def as_sent(pack: Checkout, route: InstallRoute) -> Checkout:
    """Return the pack with the files that a route sends. The registry adds `includes` even if git ignores them."""
    if route == "registry" and not pack.release and pack.files.including and (forced := includes_of(pack.source)):
        return replace(pack, files=pack.files.including(forced))
    return pack


def includes_of(source: PackSource) -> tuple[str, ...]:
    """Return the paths of `[tool.comfy] includes`, each with a slash at its end."""
    includes = _strings(source, "tool", "comfy", "includes")
    return tuple(posixpath.normpath(path.replace("\\", "/")).lstrip("/") + "/" for path in includes)


def delivered(pack: Checkout, route: InstallRoute) -> JobPack:
    """Return the job's description of a pack on a route: its folder name, its files, and the files to withhold."""
    pack = as_sent(pack, route)
    files = pack.files.paths
    whole = JobPack(
        name=pack.name, folder=_as_cloned(pack.name), origin=pack.origin, files=files, submodules=_submodules(pack)
    )
    if route != "registry" or pack.release:  # The Registry's archive has exactly the files that its users get.
        return whole
    name = (pack.source.project_name or "").strip()
    usable = re.fullmatch(r"\w[\w.-]*", name)
    forced = includes_of(pack.source)
    inside_submodules = tuple(f"{path}/" for path in whole.submodules)
    ignored = IgnoreFile(pack.root / ".comfyignore")
    withheld = tuple(
        path
        for path in files
        if not f"{path}/".startswith(forced) and (path.startswith(inside_submodules) or ignored.covers(path))
    )
    return whole.model_copy(update={"folder": _as_cloned(name if usable else pack.name).lower(), "withheld": withheld})


def declares_gpu_only(pack: Checkout) -> bool:
    """Return whether the pack has a GPU classifier, from which the registry reads a pack's accelerators."""
    return any(line.startswith("Environment :: GPU") for line in _strings(pack.source, "project", "classifiers"))


def _as_cloned(name: str) -> str:
    """Return a folder name that a repository could have: ASCII, with no space.

    ComfyUI serves no JavaScript from a folder with any other name.
    """
    return name if re.fullmatch(r"[\w.-]+", name, re.ASCII) else "-".join(re.findall(r"[A-Za-z0-9_]+", name)) or "pack"


def _submodules(pack: Checkout) -> tuple[str, ...]:
    """Return the paths of a pack's submodules. A folder that git doesn't manage may still have a .gitmodules."""
    text = pack.source.text(".gitmodules") if ".gitmodules" in pack.source.files else ""
    named = (path.strip() for path in re.findall(r"^\s*path\s*=(.+)$", text, re.MULTILINE))
    return pack.files.submodules if pack.files.tracked else tuple(path for path in named if ".." not in path)


def _strings(source: PackSource, *keys: str) -> list[str]:
    value = source.setting(*keys) or []
    items = [value] if isinstance(value, str) else value if isinstance(value, list) else []
    return [str(item).strip() for item in items]


def imports_left_out(pack: Checkout) -> Iterator[Finding]:
    """Yield a finding if a pack that is published to the registry imports a file that .comfyignore names."""
    if ".comfyignore" not in pack.source.files or not pack.source.setting("tool", "comfy", "PublisherId"):
        return
    withheld = set(delivered(pack, "registry").withheld)
    for importer, line, needed, on_load in own_imports(pack.source):
        if needed in withheld and importer not in withheld:
            message = f"{importer} imports {needed}, which .comfyignore keeps out of the registry's copy of the pack."
            hint = "Take it out of .comfyignore. `--install-as registry` shows what the registry's users get."
            yield finding(
                "error" if on_load else "warning", "comfyignored-import", message, hint, file=importer, line=line
            )
            return


class IgnoreFile:
    """A file of ignore patterns, which are matched by git's rules."""

    def __init__(self, file: Path) -> None:
        patterns = list(_patterns(file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""))
        self._for_folders = _spec([pattern for pattern, _ in patterns])
        self._for_files = _spec([pattern for pattern, only_folders in patterns if not only_folders])

    def decides(self, path: str, is_folder: bool) -> bool | None:
        """Return whether the last pattern that matches `path` ignores it, or None if no pattern matches."""
        return (self._for_folders if is_folder else self._for_files).check_file(path + _END).include

    def covers(self, file: str) -> bool:
        """Return whether a file, or a folder above it, is ignored."""
        folders = (file[: slash.start()] for slash in re.finditer("/", file))
        return any(self.decides(folder, True) for folder in folders) or bool(self.decides(file, False))


def _patterns(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each pattern with its end mark, and whether it is only for folders. Like git, skip a malformed line."""
    for line in text.split("\n"):
        if not (match := _TRAILING_SPACES.fullmatch(line)) or _END in line:
            continue
        body = match[1].removesuffix("/")
        if body.strip("!/") and not body.startswith("#") and not body.endswith("/"):
            pattern = body + ("/*" if body.endswith("/**") else "") + _END
            with suppress(ValueError, re.error):
                _spec([pattern])
                yield pattern, body != match[1]


def _spec(patterns: list[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns, backend="simple")
