"""Reconstructs the probe's observations of a pack's import, as far as the server's API and log allow."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from comfy_test.comfyui.recent_log import packs_in
from comfy_test.errors import BrokenError
from comfy_test.model.workflow import Json
from comfy_test.runner.observations import TRACEBACK, NodeClass, NodeRaised, PackLoaded, raised_in_log
from comfy_test.runner.session import Session

_UNDESCRIBED = re.compile(r"An error occurred while retrieving information for the '(.+)' node\.")


def pack_loaded(session: Session, definitions: Json, scripts: Sequence[str], lines: list[str]) -> PackLoaded:
    """Build the pack's `PackLoaded` from the server's definitions, scripts and log lines.

    Raise BrokenError if the server shows no sign of the pack.
    """
    folder = session.job.pack.folder
    nodes = [node for node, its in definitions.items() if its.get("python_module") == f"custom_nodes.{folder}"]
    web = _web_folders(session, scripts)
    path, ok = packs_in(lines).get(folder, (None, bool(nodes or web)))
    if path is None and not ok:
        raise BrokenError(
            f"ComfyUI has no node and no script of {folder}, and its log doesn't say that it tried to load it. "
            "Put the pack in its custom_nodes, restart it, and run again."
        )
    nodes += [each.node for each in undescribed(session, lines) if each.node not in definitions]
    failures = [n for n, line in enumerate(lines) if f"Cannot import {path} module for custom nodes" in line]
    error = raised_in_log("\n".join(lines[: failures[-1]]).rpartition(TRACEBACK)[2]) if failures and not ok else None
    texts = (session.source.text(file) for file in session.source.scanned if file.endswith(".py"))
    return PackLoaded(
        kind="pack_loaded",
        folder=folder,
        ok=ok,
        error=error,
        swallowed=(),
        nodes={node: NodeClass(class_name=node) for node in nodes},
        clashes=(),
        entrypoint_ignored=False,
        unregistered=(),
        web=web,
        routes=0 if nodes else sum(".routes." in text for text in texts),
        patches=(),
        sys_path=(),
        top_modules={},
    )


def undescribed(session: Session, lines: Sequence[str]) -> Iterator[NodeRaised]:
    """Yield the pack's nodes that /object_info leaves out, each with the exception that the server logged."""
    _, *parts = _UNDESCRIBED.split("\n".join(lines))
    for node, after in dict(zip(parts[::2], parts[1::2], strict=True)).items():
        raised = raised_in_log(after.partition(TRACEBACK)[2])
        if raised and session.innermost(raised.frames):
            yield NodeRaised(kind="node_raised", node=node, error=raised)


def _web_folders(session: Session, scripts: Sequence[str]) -> dict[str, str]:
    """Return the pack's web folders by their name in a URL, which is the pack's folder or project name.

    Each folder is the one that holds most of the scripts that are served under that name.
    """
    names = {session.job.pack.folder, session.source.project_name}
    found = {}
    for name in filter(None, names):
        served = {url.split("/", 3)[3] for url in map(unquote, scripts) if url.startswith(f"/extensions/{name}/")}
        homes = [
            f"/{file}".removesuffix(f"/{script}")
            for script in served
            for file in session.source.files
            if f"/{file}".endswith(f"/{script}")
        ]
        if served:
            found[name] = str(session.installed / max(sorted(homes), key=homes.count, default="").lstrip("/"))
    return found
