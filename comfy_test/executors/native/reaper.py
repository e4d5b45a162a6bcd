"""Runs a command, and kills every process that it started when it ends or this program's standard input closes.

Usage: python reaper.py COMMAND...
The standard input is a pipe from comfy-test, which the system closes however comfy-test ends.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Iterable
from contextlib import suppress

import psutil

MARK = "COMFY_TEST_KEEPER"
_SET_CHILD_SUBREAPER = 36
_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000
_KILLED = 137


def adopt_orphans() -> None:
    """Keep control of descendants that leave their parent, process group and session, as a daemon does.

    macOS has no way to do this, so `marked` finds them there.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    elif sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))  # Open until this process ends.
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, on 64 bits.
        limits[4] = _KILL_ON_JOB_CLOSE
        limited = kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        if not (limited and kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))):
            raise ctypes.WinError(ctypes.get_last_error())


def marked(mark: str, candidates: Iterable[psutil.Process]) -> list[psutil.Process]:
    """Return the candidates that started after this process and inherited its mark in their environment."""
    found, began = [], psutil.Process().create_time()
    for process in candidates:
        with suppress(psutil.Error, OSError):
            if process.create_time() >= began and process.environ().get(MARK) == mark:
                found.append(process)
    return found


def end_all(mark: str) -> None:
    """Kill all descendants, and repeat until none is left, because one may start another in the meantime."""
    spared: set[psutil.Process] = set()
    while True:
        strays = marked(mark, psutil.process_iter()) if sys.platform == "darwin" else []
        if not (left := {*psutil.Process().children(recursive=True), *strays} - spared):
            return
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        spared.update(psutil.wait_procs(list(left), timeout=5)[1])  # These are another user's, or are stuck.


def main(command: list[str]) -> None:
    """Run the command, kill its descendants afterwards, and exit with the command's exit code."""
    adopt_orphans()
    mark, over, codes = uuid.uuid4().hex, threading.Event(), []
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, env={**os.environ, MARK: mark})

    def wait_for_the_child() -> None:
        with suppress(ChildProcessError):
            if sys.platform == "win32":
                codes.append(child.wait())
            else:
                while (ended := os.wait())[0] != child.pid:  # The others are orphans.
                    pass
                codes.append(os.waitstatus_to_exitcode(ended[1]))
        over.set()

    def wait_for_the_owner() -> None:
        os.read(0, 1)
        over.set()

    for wait in (wait_for_the_child, wait_for_the_owner):
        threading.Thread(target=wait, daemon=True).start()
    over.wait()
    code = codes[0] if codes else _KILLED
    end_all(mark)
    os._exit(128 - code if code < 0 else min(code, 255))


if __name__ == "__main__":
    main(sys.argv[1:])
