"""Reads the files of a bug report. They are untrusted, so only the workflow, versions and a few flags are used."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from comfy_test.errors import ConfigError
from comfy_test.host.pack.embedded import OTHER_MEDIA, PICTURES, text_in_picture
from comfy_test.host.pack.workflow_files import MAX_WORKFLOW_BYTES, workflow_in
from comfy_test.host.pack.workflows import as_reported
from comfy_test.model.finding import size_text
from comfy_test.model.workflow import Workflow

_MOST_PACKAGES, _LONGEST_LINE = 5000, 2000
_UNICODE = ["utf_8", "utf_16", "utf_32"]
"""The encodings that a workflow may have. Guessing among more encodings could silently change its values."""
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
_PIN = re.compile(rf"({_NAME})(?: ?===? ?| +)([0-9][\w.+!-]{{0,60}})(?: *[;#].*)?")
_FROM_ELSEWHERE = re.compile(rf"({_NAME}) ?@ ?\S+.*|-e .*#egg=({_NAME}).*")
_TRACEBACK_END = re.compile(r"([\w.]{0,80}(?:Error|Exception)): (.+)")
_MARKUP = re.compile(r"^(?:[>*+•-]\s+|>+|\d+[.)]\s+)+|</?\w+ ?/?>|\*\*|`+|\\(?=[_*.=-])|[|\u200b\ufeff]")
_VERSION = r"v?(\d+\.\d+(?:\.\d+)?)"
_REFUSALS = "Value not in list|Value .* than m|Failed to convert|Required input|Return type mism|Exception when valid"
_FACTS = {
    "comfyui": rf"ComfyUI(?: version:)? {_VERSION}",
    "frontend": rf"ComfyUI[ _]frontend(?: version:)? {_VERSION}",
    "python": r"Python version: (\d\.\d+)",
    "torch": r"PyTorch version: (\d+\.\d+\.\d+)",
    "system": r"(?:OS|Platform): (\w+)",
    "device": r"(?:Name|Device): ((?:cuda|mps|xpu|npu|privateuseone)\b.{0,80})",
    "arguments": r"Arguments: (.+)",
    "node": r"(?:Node Type: |Error occurred when executing |\* (?=[^(].* [\d:]+:$))(.+?)(?: [\d:]+)?:?$",
    "exception": r"Exception Type: ([\w.]+)",
    "message": rf"(?:Exception Message: |!!! Exception during processing ?!!! |- (?={_REFUSALS}))(.+)",
}
"""The pattern for each fact in ComfyUI's error report or log. The first line that matches gives the value."""


@dataclass
class BugReport:
    """What a user's files say about their workflow, their machine and the failure."""

    workflow: Workflow
    facts: dict[str, str] = field(default_factory=dict)
    """The values for the keys of `_FACTS`, and `commit` for the commit of ComfyUI."""
    packages: dict[str, str] = field(default_factory=dict)
    from_elsewhere: list[str] = field(default_factory=list)
    """The packages that the user has from a URL or a folder."""
    packs: dict[str, str] = field(default_factory=dict)
    """The version or the commit of each node pack that the user has."""


def read_report(file: Path, others: Sequence[Path]) -> BugReport:
    """Read a workflow and any further files, each of which is a freeze, a snapshot, an error report or a log."""
    workflow, text = _workflow_of(file)
    report = BugReport(as_reported(workflow))
    _add_lines(report, text)
    for other in others:
        if not _add_text(report, _text_of(other)):
            raise ConfigError(
                f"{other} has no package version, no snapshot and no error report. "
                "Ask for the output of `pip freeze`, a snapshot from ComfyUI-Manager, or ComfyUI's error report."
            )
    if len(report.packages) > _MOST_PACKAGES:
        raise ConfigError(f"The files list over {_MOST_PACKAGES} packages, which is too many for one ComfyUI.")
    for fact, package in (("torch", "torch"), ("frontend", "comfyui-frontend-package")):
        if package in report.packages:
            report.facts[fact] = Version(report.packages[package]).base_version
    return report


def _workflow_of(file: Path) -> tuple[Workflow, str]:
    """Return the workflow in a picture, a JSON file or an error report, and any text that comes before it."""
    suffix, rest = file.suffix.lower(), ""
    if suffix in OTHER_MEDIA:
        raise ConfigError(f"A workflow is read from JSON, PNG and WebP. Open {file} in ComfyUI, and export it.")
    if suffix in PICTURES:
        _require_file(file)
        if (text := text_in_picture(file, MAX_WORKFLOW_BYTES)) is None:
            raise ConfigError(
                f"{file} holds no workflow. A screenshot has none, and chats and image editors remove it. "
                "Ask for the JSON file, or for the original picture in a zip."
            )
    elif not (text := _text_of(file, _UNICODE)).lstrip().startswith("{"):
        starts = re.search(r'\{\s*"(id|last_node_id|nodes|prompt|revision|[\d:]+)"\s*:', text)
        if not starts:
            raise ConfigError(f"{file} holds no workflow. Ask for its JSON file, and give this one with --report.")
        text, rest = text[starts.start() :], text[: starts.start()]
        with suppress(ValueError, RecursionError):  # `workflow_in` reports invalid JSON below.
            text = text[: json.JSONDecoder().raw_decode(text)[1]]
    if (workflow := workflow_in(text, file.name)) is None:
        raise ConfigError(f"{file} is JSON, but not a workflow. If it is a snapshot, pass it with --snapshot.")
    if workflow.problem:
        raise ConfigError(f"The workflow in {file} can't be read: {workflow.problem}. It may have been cut short.")
    return workflow, rest


def _require_file(file: Path) -> None:
    if not file.is_file():
        raise ConfigError(f"There is no file {file}.")


def _text_of(file: Path, encodings: list[str] | None = None) -> str:
    _require_file(file)
    if file.stat().st_size > MAX_WORKFLOW_BYTES:
        raise ConfigError(f"{file} is over {size_text(MAX_WORKFLOW_BYTES)}, which is too large for a bug report.")
    if (decoded := from_bytes(file.read_bytes(), threshold=1, cp_isolation=encodings).best()) is None:
        raise ConfigError(f"{file} is not a text file in UTF-8 or UTF-16.")
    return str(decoded).removeprefix("\ufeff")


def _add_text(report: BugReport, text: str) -> bool:
    """Add the facts and the packages in a text to the report. Return whether the text had any."""
    if start := re.search(r'\{\s*"(comfyui|git_custom_nodes|cnr_custom_nodes|pips)"\s*:', text):
        try:
            _add_snapshot(report, json.JSONDecoder().raw_decode(text, start.start())[0])
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"The snapshot is not JSON ({error}). It may have been cut short.") from None
        return True
    return _add_lines(report, text)


def _add_snapshot(report: BugReport, snapshot: dict[str, Any]) -> None:
    def table(key: str) -> dict[str, Any]:
        return found if isinstance(found := snapshot.get(key), dict) else {}

    comfyui = str(snapshot.get("comfyui"))
    if release := re.fullmatch(_VERSION, comfyui):
        report.facts.setdefault("comfyui", release[1])
    elif re.fullmatch(r"[0-9a-f]{40}", comfyui):
        report.facts["commit"] = comfyui
    _add_lines(report, "\n".join(f"{name} @ {url}" if url else name for name, url in table("pips").items()))
    report.packs |= {name: str(version)[:40] for name, version in table("cnr_custom_nodes").items()}
    for url, state in table("git_custom_nodes").items():
        if isinstance(state, dict) and not state.get("disabled"):
            report.packs[url.rstrip("/").removesuffix(".git").rpartition("/")[2]] = str(state.get("hash"))[:8]


def _add_lines(report: BugReport, text: str) -> bool:
    """Add the facts and the packages in `pip freeze` or `pip list` output, an error report or a log.

    Return whether the text had any.
    """
    found_any, raised = False, None
    for raw in text.splitlines():
        line = html.unescape(raw[:_LONGEST_LINE]).replace("\xa0", " ").strip()
        plain = _MARKUP.sub(lambda mark: " " if mark[0] == "|" else "", line).strip()
        facts = {key: found[1] for key, form in _FACTS.items() if (found := _fact(form, line.replace("**", "")))}
        if facts:
            report.facts = facts | report.facts
        elif (pin := _PIN.fullmatch(plain)) and ("==" in plain or "." in pin[2]) and _is_a_version(pin[2]):
            report.packages[canonicalize_name(pin[1])] = pin[2]
        elif last_line := _TRACEBACK_END.fullmatch(line.strip("> `")):
            raised = last_line
        elif direct := _FROM_ELSEWHERE.fullmatch(plain):
            report.from_elsewhere.append(canonicalize_name(direct[1] or direct[2]))
        else:
            continue
        found_any = True
    if raised and "message" not in report.facts:
        report.facts |= {"exception": raised[1], "message": raised[2]}
    return found_any


def _fact(form: str, line: str) -> re.Match[str] | None:
    return re.search(rf"(?<![\w/\\-]){form}", line, re.IGNORECASE)


def _is_a_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True
