"""Tells what only Wine lacks from what Windows lacks too. The first says nothing about the pack."""

from __future__ import annotations

import re
from collections.abc import Sequence

from comfy_test.model.finding import Finding

_UNIMPLEMENTED = re.compile(r"[Uu]nimplemented function ([\w.-]+)")
_NOT_IMPLEMENTED = re.compile(r"\[WinError (?:120|-2147467263|-2147483392)\][^\n]*")
_NO_EXPORT = re.compile(r"AttributeError: function '(\w+)' not found")
_ENDINGS = ("native-crash", "server-exited", "install-script-failed", "requirements-failed")
_LOAD_FAILED = re.compile(r"DLL load failed|WinError 12[67]|Could not find module")
_NO_LIBRARY = re.compile(r"Library (\S+\.dll) \(which is needed by|Could not find module '([\w.-]+)'", re.IGNORECASE)
_OF_WINDOWS = re.compile(r"(?:api-ms-|ext-ms-|windows\.|mf|d3d|dx|directml|winml|mscoree)[\w.-]*", re.IGNORECASE)
"""Libraries that come with Windows. A CUDA or a vendor's library is absent from a stranger's Windows too."""
_NO_GIT = re.compile(r"Cannot find command 'git'|Bad git executable|Git executable not found")
_NO_PROGRAM = re.compile(r"Can't recognize '(git|curl|tar|ssh)\b")
_STARTS_A_PROGRAM = re.compile(r"""["'](git|curl|tar|ssh)(?:\.exe)?["' ]""")


def gap_behind(found: Finding, output: Sequence[str]) -> str | None:
    """`output` is that of the process in which it went wrong."""
    told, said = f"{found.message}\n{found.detail or ''}", "\n".join(output)
    ended = found.code in _ENDINGS
    if (match := _UNIMPLEMENTED.search(said)) and (ended or "0x80000100" in told or _LOAD_FAILED.search(told)):
        return f"Wine does not implement {match[1]}"
    if match := _NOT_IMPLEMENTED.search(told):
        return f"Wine does not implement a call ({match[0].strip()})"
    if (match := _NO_EXPORT.search(told)) and "windll" in said.lower():
        return f"Wine has no function {match[1]}, which Windows may have"
    if _LOAD_FAILED.search(told):
        for name in map("".join, _NO_LIBRARY.findall(f"{told}\n{said}")):
            if _OF_WINDOWS.fullmatch(name):
                return f"Wine lacks {name}, which Windows has"
    if _NO_GIT.search(told):
        return "this Wine has no git"
    if ended and (match := _NO_PROGRAM.search(said)):
        return f"this Wine has no {match[1]}"
    if "[WinError 2]" in told and "_execute_child" in told and (match := _STARTS_A_PROGRAM.search(said)):
        return f"this Wine has no {match[1]}"
    return None
