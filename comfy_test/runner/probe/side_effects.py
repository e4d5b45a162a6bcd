"""Detects a pack that runs pip or uses the network while ComfyUI starts."""

from __future__ import annotations

import os
import re
import sys
import traceback
from typing import Any

from .channel import Channel

_INSTALLS = re.compile(r"\bpip[\d.]*(\.exe)?\b.*\s(install|uninstall)\b")
_THIS_MACHINE = re.compile(r"|localhost|127\.[\d.]+|::1?|0\.0\.0\.0")
_MOST = 50


def watch_side_effects(channel: Channel) -> None:
    """Add an audit hook that reports the packs' pip commands and DNS look-ups until ComfyUI binds its port."""
    seen: set[tuple[str, str]] = set()
    own_name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    starting = True

    def report(kind: str, what: str) -> None:
        for frame, line in traceback.walk_stack(sys._getframe()):
            if channel.in_a_pack(frame.f_code.co_filename):
                if (kind, what) not in seen and len(seen) < _MOST:
                    seen.add((kind, what))
                    channel.emit("side_effect", effect=kind, what=what, file=frame.f_code.co_filename, line=line)
                return

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal starting
        if not starting or not event.startswith(("s", "os.system")):
            return
        if event in ("subprocess.Popen", "os.system"):
            words = arguments[-1 if event == "os.system" else 1]
            command = " ".join(map(os.fsdecode, words if isinstance(words, list | tuple) else [words]))
            if _INSTALLS.search(command):
                report("pip", command[:500])
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            host = os.fsdecode(arguments[0] or "")
            if not _THIS_MACHINE.fullmatch(host) and host.lower() != own_name.lower():
                report("network", host)
        elif event == "socket.bind" and "--port" in sys.argv:
            starting = arguments[1][1:2] != (int(sys.argv[sys.argv.index("--port") + 1]),)

    sys.addaudithook(audit)
