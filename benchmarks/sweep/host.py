"""comfy-test, with its API calls counted and each exec answered by a stand-in for the pod.

Usage: python -m benchmarks.sweep.host FILE_FOR_THE_COUNT ARGUMENT...
"""

from __future__ import annotations

import hashlib
import itertools
import sys
from pathlib import Path
from typing import Any
from unittest import mock

from websocket import ABNF

from comfy_test.cli.app import main
from comfy_test.executors.kubernetes.api import Api
from comfy_test.executors.kubernetes.manifest import program
from comfy_test.model import event as ev
from comfy_test.model.signing import signed

_PACKAGES = {f"package-{number}": "1.0.0" for number in range(120)}
_EVENTS: list[ev.LaneEvent] = [
    ev.EnvironmentSeen(python_version="3.13.0", packages=_PACKAGES, hardware={}),
    ev.LevelStarted(level="syntax"),
    *(ev.Log(text=f"Line {number}") for number in range(20)),
    ev.LevelEnded(level="syntax"),
    ev.LevelsEnded(),
]
_KEY = "0" * 64
"""The signing key of every job, because the stand-in does not read the job that it is sent."""
_ENTRIES = (ev.LaneEntry(n=n, t=0, event=event).model_dump_json().encode() for n, event in enumerate(_EVENTS))
_LINES = b"".join(signed(_KEY, entry) + b"\n" for entry in _ENTRIES)
_calls = itertools.count()
_request = Api._request


class Socket:
    def __init__(self, words: list[str]) -> None:
        answer = words[-1].encode() if words[0] == "put" else b""
        frames = (len(answer).to_bytes(4, "big") + answer if answer else b"") + bytes(4)
        checked = frames + len(answer).to_bytes(8, "big") + hashlib.sha256(answer).digest()
        self._left = [(ABNF.OPCODE_BINARY, b"\1" + (_LINES if words[0] == "run" else checked))]

    def recv_data(self, control_frame: bool) -> tuple[int, bytes]:
        return self._left.pop() if self._left else (ABNF.OPCODE_CLOSE, b"")

    def __getattr__(self, _: str) -> Any:
        return lambda *_: None


def _counted(*given: Any) -> Any:
    next(_calls)
    return _request(*given)


def _exec(_api: Api, _pod: str, _container: str, command: list[str]) -> Socket:
    next(_calls)
    return Socket(command[len(program("transfer")) :])


count = Path(sys.argv.pop(1))
try:
    with mock.patch.multiple(Api, _request=_counted, exec=_exec), mock.patch("secrets.token_hex", lambda *_: _KEY):
        main()
finally:
    count.write_text(str(next(_calls)), "ascii")
