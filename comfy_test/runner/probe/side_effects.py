"""Detects a pack that runs pip or uses the network while ComfyUI starts, or that restarts ComfyUI."""

from __future__ import annotations

import os
import re
import sys
import threading
import traceback
from typing import Any

from .channel import Channel

_INSTALLS = re.compile(r"\bpip[\d.]*(\.exe)?\b.*\s(install|uninstall)\b")
_IN_PIP = re.compile(r"[/\\]pip[/\\]_internal[/\\]")
_PIP_COMMAND = re.compile(_IN_PIP.pattern + r"commands.(un)?install\.py$")
_THIS_MACHINE = re.compile(r"|localhost|127\.[\d.]+|::1?|0\.0\.0\.0")
_MOST = 50


def watch_side_effects(channel: Channel) -> None:
    """Add an audit hook that reports the packs' pip commands and DNS look-ups until ComfyUI binds its port.

    After that, the hook reports a look-up that blocks the server's own thread. It reports at any time that this process
    is about to be replaced, which ends the probe.
    """
    seen: set[tuple[str, str]] = set()
    own_name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    starting, own_id, variables = True, os.getpid(), dict(os.environ)

    def report(kind: str, what: str) -> None:
        for frame, line in traceback.walk_stack(sys._getframe()):
            if kind == "network" and _IN_PIP.search(frame.f_code.co_filename):
                return
            if channel.in_a_pack(frame.f_code.co_filename):
                if (kind, what) not in seen and len(seen) < _MOST:
                    seen.add((kind, what))
                    channel.emit("side_effect", effect=kind, what=what, file=frame.f_code.co_filename, line=line)
                return

    def report_host(kind: str, name: Any) -> None:
        host = os.fsdecode(name or "")
        if not _THIS_MACHINE.fullmatch(host) and host.lower() != own_name.lower():
            report(kind, host)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal starting
        if event == "os.exec" and os.getpid() == own_id:
            stack = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))
            file, line = next((place for place in stack if channel.in_a_pack(place[0])), (None, None))
            later = {os.fsdecode(name): os.fsdecode(value) for name, value in (arguments[2] or os.environ).items()}
            channel.emit("restarting", file=file, line=line, variables=dict(later.items() - variables.items()))
        if not starting and event == "socket.getaddrinfo" and threading.current_thread() is threading.main_thread():
            report_host("blocking", arguments[0])
        if not starting or not event.startswith(("s", "os.system", "exec")):
            return
        if event == "exec":
            if _PIP_COMMAND.search(getattr(arguments[0], "co_filename", "")):
                report("pip", "it calls pip inside ComfyUI's own process")
        elif event in ("subprocess.Popen", "os.system"):
            words = arguments[-1 if event == "os.system" else 1]
            command = " ".join(map(os.fsdecode, words if isinstance(words, list | tuple) else [words]))
            if _INSTALLS.search(command):
                report("pip", command[:500])
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            report_host("network", arguments[0])
        elif event == "socket.bind" and "--port" in sys.argv:
            starting = arguments[1][1:2] != (int(sys.argv[sys.argv.index("--port") + 1]),)

    sys.addaudithook(audit)
