"""Checks which files the pack's Registry archive would contain, and which it would leave out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from comfy_test.analysis.imports import own_imports
from comfy_test.analysis.javascript.web_folder import find_web_dir
from comfy_test.analysis.registry.objection import Objection
from comfy_test.analysis.source import PackSource
from comfy_test.model.finding import listed

_READ_BY_INSTALLERS = ("__init__.py", "requirements.txt", "install.py", "prestartup_script.py")
_CREDENTIALS = re.compile(r"(.*/)?(\.env(\.local)?|\.netrc|\.pypirc|\.git-credentials|id_(rsa|ecdsa|ed25519))")
_INCLUDE = "Commit the file and keep it out of .comfyignore, or list it in `includes` under [tool.comfy]."


def archive_objections(source: PackSource, left_out: Mapping[str, str]) -> Iterator[Objection]:
    """Yield an objection for each needed file that the archive lacks, and one for credentials that it contains.

    `left_out` maps each file that the archive lacks to the reason.
    """
    for path in (path for path in _READ_BY_INSTALLERS if path in left_out):
        yield Objection("registry-archive", f"The archive would lack {path}, because {left_out[path]}.", _INCLUDE, path)
    yield from _missing_modules(source, left_out)
    yield from _missing_scripts(source, left_out)
    if private := [path for path in source.files if path not in left_out and _CREDENTIALS.fullmatch(path)]:
        message = f"The archive, which is public, would hold {listed(private)}."
        hint = "If the file has a secret, remove it from git and change the secret. If not, add it to .comfyignore."
        yield Objection("registry-archive", message, hint, private[0], tolerated=True)


def _missing_modules(source: PackSource, left_out: Mapping[str, str]) -> Iterator[Objection]:
    """Yield one objection if files in the archive import files that it lacks."""
    imports = own_imports(source) if any(path.endswith(".py") for path in left_out) else ()
    lost = [
        (file, at, path, on_load) for file, at, path, on_load in imports if path in left_out and file not in left_out
    ]
    if lost:
        importer, line, needed, on_load = lost[0]
        message = f"{importer} imports {needed}, which the archive would lack, because {left_out[needed]}."
        detail = "\n".join(f"{file}:{at}: {path}" for file, at, path, _ in lost) if len(lost) > 1 else None
        yield Objection("registry-archive", message, _INCLUDE, importer, line, detail, tolerated=not on_load)


def _missing_scripts(source: PackSource, left_out: Mapping[str, str]) -> Iterator[Objection]:
    """Yield one objection if the archive lacks scripts from the pack's web folder."""
    scripts = [path for path in left_out if path.endswith(".js")]
    web = find_web_dir(source) if scripts else None
    if served := [path for path in scripts if web and path.startswith(f"{web}/")]:
        reason = left_out[served[0]]
        message = f"The archive would lack {listed(served)}, which ComfyUI serves. For the first, {reason}."
        yield Objection("registry-archive", message, _INCLUDE, served[0], tolerated=True)
