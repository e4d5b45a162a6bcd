"""The ComfyUI process, with the probe in it."""

from __future__ import annotations

import json
import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import requests

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.model.job import Job
from comfy_test.runner.observations import Grown, Observation, Observations, Settled, Signal, VramHeld
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.options import ServerOptions
from comfy_test.runner.targets.base import Target

_LAUNCHER = Path(__file__).parents[1] / "probe/launch.py"
_OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_CLEARING_SECONDS = 30
_SIGKILL = 9


class Server:
    """One boot of ComfyUI. A restart is a new Server."""

    def __init__(self, job: Job, target: Target, number: int, options: ServerOptions) -> None:
        self._job, self._target = job, target
        records, self._stacks = (Path(job.places.work, f"{name}-{number}") for name in ("probe", "stacks"))
        records.touch()
        self._stacks.touch()
        self._oom_kills = _oom_kills()
        self.observations = Observations(records)
        self.has_run = False
        self._seed: int | None = None
        self.checked = 0
        """How many of the observations have been searched for faults of the probe's own."""
        self.api = ComfyUIClient(f"http://127.0.0.1:{job.port}")
        self.vram_held = 0
        """When it was last freed."""
        command = [target.python, *target.python_options, str(_LAUNCHER), str(records), str(self._stacks)]
        # The order in which ComfyUI runs a workflow's branches follows from the hashes of strings.
        variables = {"COMFY_ENV_DEBUG": "1", "PYTHONHASHSEED": str(job.seed)}
        variables["COMFY_TEST_BOOT_BYTECODE"] = job.places.boot_bytecode
        variables |= {"COMFY_TEST_VRAM_DEBUG": "1"} if job.cuda and job.vram_debug else {}
        variables["COMFY_TEST_CLOCK_ZERO"] = str(time.time() - time.monotonic())
        command += target.server_command(options.arguments)
        self.child = target.start(command, target.server_folder, "server", variables, options.variables)

    @property
    def exit_code(self) -> int | None:
        return self.child.process.poll()

    @property
    def ran_out_of_memory(self) -> bool:
        return self.exit_code == -_SIGKILL and _oom_kills() > self._oom_kills

    def wait_for_boot(self) -> bool:
        """ComfyUI opens its port only once every pack has loaded."""
        wait_until(lambda: self.exit_code is not None or self._listens(), self._job.limits.boot_seconds, 0.05)
        return self.exit_code is None and self._listens()

    def examine(self, ask: str, nodes: Sequence[str], stubs: Sequence[str] = ()) -> tuple[list[Observation], bool]:
        """Has the probe look at node classes. Returns what it saw, and whether it got to the end."""
        return self._ask({"ask": ask, "ids": nodes, "stubs": stubs})

    def seed(self, seed: int) -> None:
        """Each prompt from now on starts with Python's, NumPy's and torch's generators in that state."""
        if seed != self._seed:
            self._seed = seed
            self._ask({"ask": "seed", "seed": seed})

    def trace(self, on: bool) -> None:
        """Whether the probe tells what goes into each node and comes out of it."""
        self._ask({"ask": "trace", "on": on})

    def settle(self) -> tuple[Grown, ...]:
        """Has the probe give back all memory that is free. Returns the packs' variables that grew since last time."""
        seen, _ = self._ask({"ask": "settle"})
        return next((each.grown for each in seen if isinstance(each, Settled)), ())

    def free_vram(self) -> tuple[int, int]:
        """Asks for all VRAM back. Returns what torch held after the last time, and what it holds now."""
        before = self.vram_held
        if self.clear_cache(self.observations.mark()):
            seen, _ = self._ask({"ask": "vram"})
            self.vram_held = next((each.size or 0 for each in seen if isinstance(each, VramHeld)), before)
        return before, self.vram_held

    def clear_cache(self, mark: int) -> bool:
        """Whether it has been cleared since `mark`. /free only asks, and a worker that is busy sleeps through that."""
        for attempt in range(2 * _CLEARING_SECONDS):
            if self.wait_for_signal("cache_cleared", mark, 0.5 if attempt else 0):
                return True
            self.api.free_memory()
        return False

    def forget(self, prompt_id: str) -> None:
        """Takes a prompt out of the history."""
        with suppress(requests.RequestException):  # The next request tells if the server is gone.
            self.api.session.post(f"{self.api.base_url}/history", json={"delete": [prompt_id]}, timeout=60)

    def _ask(self, request: dict[str, object]) -> tuple[list[Observation], bool]:
        mark = self.observations.mark()
        assert self.child.process.stdin is not None
        with suppress(OSError):  # A broken pipe, which Windows calls an invalid argument.
            self.child.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.child.process.stdin.flush()
        answered = self.wait_for_signal("answered", mark, self._job.limits.constructors_seconds)
        return self.observations.since(mark), answered

    def wait_for_signal(self, kind: str, mark: int, seconds: float) -> bool:
        def given() -> bool:
            return any(isinstance(seen, Signal) and seen.kind == kind for seen in self.observations.since(mark))

        wait_until(lambda: given() or self.exit_code is not None, seconds)
        return given()

    def stacks(self) -> str:
        """Every thread's Python stack: as it is now or, if a signal has killed the server, as it was then."""
        if self.exit_code is None:
            self._stacks.write_bytes(b"")
            self._target.ask_for_stacks(self.child, self._stacks)
            sizes = [0]

            def written() -> bool:
                sizes.append(self._stacks.stat().st_size)
                return sizes[-1] == sizes[-2] > 0

            wait_until(written, 3, 0.1)
        return self._stacks.read_text("utf-8", errors="replace").partition("\nExtension modules:")[0]

    def _listens(self) -> bool:
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex(("127.0.0.1", self._job.port)) == 0


def _oom_kills() -> int:
    """How many of the lane's processes the kernel has killed for memory, under either version of cgroups."""
    for counter in map(Path, _OOM_COUNTERS):
        if counter.exists() and (count := re.search(r"^oom_kill (\d+)", counter.read_text("ascii"), re.MULTILINE)):
            return int(count[1])
    return 0
