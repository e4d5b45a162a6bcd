"""The checks of what the Registry's archive of a pack would hold and lack."""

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
    """Yield an objection for needed files among those that are `left_out`, and for credentials among the others."""
    for path in (path for path in _READ_BY_INSTALLERS if path in left_out):
        yield Objection("registry-archive", f"The archive would lack {path}, because {left_out[path]}.", _INCLUDE, path)
    imports = own_imports(source) if any(path.endswith(".py") for path in left_out) else ()
    if lost := [each for each in imports if each[2] in left_out and each[0] not in left_out]:
        importer, line, needed, on_load = lost[0]
        message = f"{importer} imports {needed}, which the archive would lack, because {left_out[needed]}."
        detail = "\n".join(f"{file}:{at}: {path}" for file, at, path, _ in lost) if lost[1:] else None
        yield Objection("registry-archive", message, _INCLUDE, importer, line, detail, tolerated=not on_load)
    scripts = [path for path in left_out if path.endswith(".js")]
    if scripts and (web := find_web_dir(source)) and (served := [p for p in scripts if p.startswith(f"{web}/")]):
        message = (
            f"The archive would lack {listed(served)}, which ComfyUI serves. For the first, {left_out[served[0]]}."
        )
        yield Objection("registry-archive", message, _INCLUDE, served[0], tolerated=True)
    if private := [path for path in source.files if path not in left_out and _CREDENTIALS.fullmatch(path)]:
        message = f"The archive, which is public, would hold {listed(private)}."
        hint = "If that has a credential, remove it from git and change the credential. Else add it to .comfyignore."
        yield Objection("registry-archive", message, hint, private[0], tolerated=True)
