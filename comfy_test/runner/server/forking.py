"""Starts ComfyUI's processes: as forks of one boot that is held before the packs load, or else as whole boots.

A fork takes a fraction of a second, and loads the packs as they are now. probe/fork_server.py is the other side.
"""

from __future__ import annotations

import json
import math
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from comfy_test.model.job import Job
from comfy_test.runner.process.child import Child, has_exited
from comfy_test.runner.process.waiting import is_listening, wait_until
from comfy_test.runner.server.options import ServerOptions
from comfy_test.runner.session import Session
from comfy_test.runner.targets.base import Target

_LAUNCHER = Path(__file__).parents[1] / "probe/launch.py"
_WHOLE_BOOTS = "COMFY_TEST_WHOLE_BOOTS"
"""A variable of the lane that turns forking off."""


@dataclass(frozen=True)
class ProbeFiles:
    """The files to which the probe of one process writes its observations and its stack dumps."""

    records: Path
    stacks: Path

    @classmethod
    def create(cls, job: Job, name: str | int) -> ProbeFiles:
        """Create the two files, empty, in the lane's work folder."""
        files = cls(Path(job.places.work, f"probe-{name}"), Path(job.places.work, f"stacks-{name}"))
        files.records.write_bytes(b"")
        files.stacks.write_bytes(b"")
        return files


def _boot(job: Job, target: Target, files: ProbeFiles, options: ServerOptions, stdin: int = subprocess.PIPE) -> Child:
    """Start a whole boot of ComfyUI with the probe in it. The probe reads its requests from `stdin`."""
    command = [target.python, *target.python_options, str(_LAUNCHER), str(files.records), str(files.stacks)]
    # The order in which ComfyUI runs a workflow's branches follows from the hashes of strings.
    variables = {"COMFY_ENV_DEBUG": "1", "PYTHONHASHSEED": str(job.seed)}
    variables["COMFY_TEST_BOOT_BYTECODE"] = job.places.boot_bytecode
    variables |= {"COMFY_TEST_VRAM_DEBUG": "1"} if job.cuda and job.vram_debug else {}
    variables["COMFY_TEST_CLOCK_ZERO"] = str(time.time() - time.monotonic())
    command += target.server_command(options.arguments)
    return target.start(command, target.server_folder, "server", variables, options.variables, stdin)


class Forks:
    """Keeps at most one held boot, and replaces it when it no longer equals what a whole boot would be."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._held: _HeldBoot | None = None
        self._has_failed = False

    @property
    def is_ready(self) -> bool:
        """Whether a ComfyUI process is waiting just before it loads the packs, ready to fork a server."""
        return self._held is not None and self._held.is_ready

    def prepare(self, options: ServerOptions) -> bool:
        """Start the boot that a server with these options will be forked from. Return whether that boot has ended."""
        job, target = self._session.job, self._session.target
        # A prestartup script runs before the point at which the boot is held, and a fork can't use a real GPU.
        is_possible = sys.platform == "linux" and not (target.is_windows or job.cuda or job.env.get(_WHOLE_BOOTS))
        if self._has_failed or not is_possible or any(job.places.custom_nodes.glob("*/prestartup_script.py")):
            self.close()
            return False
        # A held boot that has the run's secrets must be gone before a server starts without them.
        early = ServerOptions(options.arguments, {name: None for name, v in options.variables.items() if v is None})
        inputs = (early, job.seed, target.environment(), target.packages())
        if not (self._held and self._held.inputs == inputs and self._held.is_alive):
            self.close()
            self._held = _HeldBoot(self._session, early, inputs)
        return self.is_ready

    def start(self, files: ProbeFiles, options: ServerOptions) -> Child:
        """Start a server, as a fork if that is possible. Call `prepare` first, and end the last server."""
        if self._held and (server := self._held.fork(files, options.variables)):
            return server
        if self.is_ready:  # A file that this boot read has changed since.
            self.close()
            self.prepare(options)
            if self._held and (server := self._held.fork(files, options.variables)):
                return server
        # If the held boot failed, a whole one shows why, in the same way as on any other lane.
        self._has_failed |= self._held is not None
        self.close()
        return _boot(self._session.job, self._session.target, files, options)

    def close(self) -> None:
        """End the held boot, if there is one."""
        if held := self._held:
            self._held = None
            held.child.end()
            held.socket.close()


class _HeldBoot:
    """A ComfyUI process that stops before it loads the packs. Creating this object starts it."""

    def __init__(self, session: Session, options: ServerOptions, inputs: object) -> None:
        self._session, self.inputs = session, inputs
        self._files = ProbeFiles.create(session.job, "held")
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            forking = options.extended({"COMFY_TEST_FORK_SERVER": "1"})
            self.child = _boot(session.job, session.target, self._files, forking, theirs.fileno())
        self.is_ready = False

    @property
    def is_alive(self) -> bool:
        return self.child.process.poll() is None

    def fork(self, files: ProbeFiles, variables: Mapping[str, str | None]) -> Child | None:
        """Wait until the boot is held, and fork a server from it. Return None if that fails."""
        job = self._session.job

        def has_answered() -> bool:
            self.is_ready = self.is_ready or self.receive(0.05) == "held"
            # With --disable-all-custom-nodes, ComfyUI never comes to the point at which it would be held.
            return self.is_ready or not self.is_alive or is_listening(job.port)

        if not (wait_until(has_answered, job.limits.boot_seconds, 0) and self.is_ready):
            return None
        files.records.write_bytes(self._files.records.read_bytes())
        (requests, stdin), (stdout, to_stdout), (stderr, to_stderr) = os.pipe(), os.pipe(), os.pipe()
        appending = (os.open(file, os.O_WRONLY | os.O_APPEND) for file in (files.records, files.stacks))
        theirs = [requests, to_stdout, to_stderr, *appending]
        added = {name: value for name, value in variables.items() if value is not None}
        with suppress(OSError), ExitStack() as sent:
            for descriptor in theirs:
                sent.callback(os.close, descriptor)
            socket.send_fds(self.socket, [json.dumps(added).encode()], theirs)
        if isinstance(pid := self.receive(job.limits.boot_seconds), int):
            process = _ForkedProcess(self, pid, stdin, stdout, stderr)
            return Child(process, self._session.events, "server", earlier_lines=self.child.lines)
        for descriptor in (stdin, stdout, stderr):
            os.close(descriptor)
        return None

    def receive(self, seconds: float) -> object:
        """Return the held boot's next message, or None if none comes in that time."""
        with suppress(OSError, ValueError):
            if select.select([self.socket], [], [], seconds)[0]:
                return json.loads(self.socket.recv(64))
        return None


class _ForkedProcess:
    """What `subprocess.Popen` offers, for a server whose parent is the held boot and not the runner."""

    def __init__(self, parent: _HeldBoot, pid: int, stdin: int, stdout: int, stderr: int) -> None:
        self._parent, self.pid = parent, pid
        self.stdin, self.stdout, self.stderr = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb"), os.fdopen(stderr, "rb")
        self._code: int | None = None
        self._polling = threading.Lock()

    def poll(self) -> int | None:
        with self._polling:
            if self._code is None and isinstance(code := self._parent.receive(0), int):
                self._code = code
            elif self._code is None and not self._parent.is_alive and has_exited(self.pid):
                # The held boot has become the server itself, or was killed before it could tell.
                self._code = self._parent.child.process.poll()
            return self._code

    def wait(self, timeout: float | None = None) -> int:
        wait_until(lambda: self.poll() is not None, math.inf if timeout is None else timeout, 0.005)
        if self._code is None:
            raise subprocess.TimeoutExpired("main.py", timeout or 0)
        return self._code

    def send_signal(self, sig: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, sig)
