"""Holds ComfyUI just before it loads the packs, and forks a clean server from that point for each request.

The runner's side is server/forking.py. Standard input is a Unix socket, on which each message is one JSON value:

1. This process sends "held" when it is ready for a request.
2. The runner sends the server's environment variables, with the descriptors that the server is to use.
3. This process sends the server's process id, or "stale" if a file that its boot read has changed.
4. This process sends the server's exit code when the server has ended, and is then ready for the next request.
"""

from __future__ import annotations

import asyncio
import importlib
import json
import os
import select
import shutil
import socket
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

_HOLD_BEFORE = "init_external_custom_nodes"
_COUNT_GPUS = "_cuda_getDeviceCount"
_LONGEST_MESSAGE = 2**16
_COARSE_CLOCK_SECONDS = 0.02
"""How far the time that the kernel gives a changed file may lag behind the real time."""


class ForkServer:
    """Forks servers, one at a time. `descriptors` are the ones that each server gets its own files for."""

    def __init__(self, comfyui: Path, descriptors: Sequence[int], in_each_server: Callable[[], None]) -> None:
        self._comfyui, self._descriptors, self._in_each_server = comfyui, descriptors, in_each_server
        self._runner = socket.socket(fileno=os.dup(0))
        self._restore_cuda: Callable[[], None] = lambda: None

    def keep_cuda_unused(self, _: ModuleType) -> None:
        """Keep the held boot from touching CUDA, by making torch count its GPUs in a separate process.

        Once a process has counted its GPUs, torch refuses CUDA in that process's forks. A pack that needs a GPU would
        get that refusal, in place of the error that users with no GPU get.
        """
        native = sys.modules["torch._C"]
        if count := getattr(native, _COUNT_GPUS, None):
            setattr(native, _COUNT_GPUS, cache(lambda: _in_a_fork(count)))
            self._restore_cuda = lambda: setattr(native, _COUNT_GPUS, count)

    def hold(self, nodes: ModuleType) -> None:
        """Arrange for the boot to stop before ComfyUI loads the packs, and to go on only in the forked servers."""
        load_packs = getattr(nodes, _HOLD_BEFORE, None) or os._exit(0)  # An old ComfyUI gets whole boots.

        def held(*arguments: Any, **named: Any) -> Any:
            setattr(nodes, _HOLD_BEFORE, load_packs)
            self._serve()
            self._restore_cuda()
            self._in_each_server()
            return load_packs(*arguments, **named)

        setattr(nodes, _HOLD_BEFORE, held)

    def _serve(self) -> None:
        """Answer the runner's requests. This returns only in a process that is to be a server."""
        held_at, is_first = time.time() - _COARSE_CLOCK_SECONDS, True
        restore_event_loop = _saved_event_loop()
        can_fork = _is_safe_to_fork()
        self._send("held")
        while True:
            request, files, _, _ = socket.recv_fds(self._runner, _LONGEST_MESSAGE, len(self._descriptors))
            if not request:
                os._exit(0)
            if not is_first and _has_changed(self._comfyui, held_at):
                self._send("stale")
                os._exit(0)
            if not can_fork:  # This process becomes the only server, so that its boot is not wasted.
                self._send(os.getpid())
                break
            if not (server := os.fork()):
                os.setsid()
                self._send(os.getpid())
                break
            for file in files:
                os.close(file)
            is_first = False
            self._send(os.waitstatus_to_exitcode(os.waitpid(server, 0)[1]))
        self._runner.close()
        for file, descriptor in zip(files, self._descriptors, strict=True):
            os.dup2(file, descriptor, inheritable=os.get_inheritable(descriptor))
            os.close(file)
        os.environ.update(json.loads(request))
        restore_event_loop()
        _start_afresh()

    def _send(self, message: str | int) -> None:
        self._runner.send(json.dumps(message).encode())


def _in_a_fork(function: Callable[[], int]) -> int:
    """Return the result of calling a function in a fork of this process."""
    if not (fork := os.fork()):
        try:
            os._exit(function())
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])


def _is_safe_to_fork() -> bool:
    """Return whether this process can be forked safely: it has only one thread, and has not touched CUDA."""
    # OpenBLAS ends its own threads at the first fork, and starts them again when it needs them.
    refuses_cuda = _in_a_fork(sys.modules["torch"].cuda._is_in_bad_fork)
    return not refuses_cuda and len(list(Path("/proc/self/task").iterdir())) == 1


def _has_changed(comfyui: Path, since: float) -> bool:
    """Return whether a loaded module, the list of installed packages or a file beside main.py has changed."""
    modules = (vars(each).get("__file__") for each in list(sys.modules.values()) if isinstance(each, ModuleType))
    files = [file for file in modules if isinstance(file, str) and os.path.isabs(file)]  # noqa: PTH117
    files += [folder for folder in sys.path if folder.endswith("site-packages")]
    files += [entry.path for entry in os.scandir(comfyui) if entry.is_file()]
    try:
        return any(os.stat(file).st_ctime >= since for file in files)  # noqa: PTH116
    except OSError:
        return True


def _saved_event_loop() -> Callable[[], None]:
    """Return a function that lets a fork go on with the running event loop, which asyncio forgets at a fork."""
    loop: Any = asyncio._get_running_loop()
    task: Any = loop and asyncio.current_task()

    def restore() -> None:
        if loop is None:
            return
        # A fork shares its parent's epoll object, in which it would leave its sockets for the next fork.
        with select.epoll() as own:
            for descriptor in loop._selector.get_map():
                own.register(descriptor, select.EPOLLIN)
            os.dup2(own.fileno(), loop._selector.fileno(), inheritable=False)
        asyncio.set_event_loop(loop)
        asyncio._set_running_loop(loop)
        if asyncio.current_task() is None:
            asyncio._enter_task(loop, task)

    return restore


def _start_afresh() -> None:
    """Do again what a whole boot does differently each time, or does to what an earlier server left."""
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()
    importlib.invalidate_caches()
    shutil.rmtree(sys.modules["folder_paths"].get_temp_directory(), ignore_errors=True)
