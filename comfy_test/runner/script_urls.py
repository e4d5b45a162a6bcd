"""Addresses in a pack's scripts that spell out its folder's name, which differs with the install route."""

from __future__ import annotations

import re
from collections.abc import Iterator

from comfy_test.analysis.distributions import pack_key
from comfy_test.model.finding import Finding, finding
from comfy_test.runner.observations import PackLoaded
from comfy_test.runner.session import Session

_ADDRESS = re.compile(r"""["'`(][./]*extensions/([\w.-]+)/""")


def assumed_folders(session: Session, pack: PackLoaded, web: str) -> Iterator[Finding]:
    source, own = session.source, session.job.pack
    if own.folder not in pack.web or (published := source.project_name) is None:
        return
    in_registry = published.strip().lower()
    for path in source.files:
        if path.endswith((".js", ".css")) and (web == "." or path.startswith(f"{web}/")):
            text = source.text(path)
            for match in _ADDRESS.finditer(text):
                if match[1] != in_registry and pack_key(match[1]) in (pack_key(own.name), pack_key(published)):
                    message = f"{path} fetches from extensions/{match[1]}/, but the registry installs `{in_registry}`."
                    hint = "Those users get a 404. Make the address relative: `new URL('./file', import.meta.url)`."
                    line = text.count("\n", 0, match.start()) + 1
                    yield finding("warning", "folder-name-assumed", message, hint, file=path, line=line)
                    return
