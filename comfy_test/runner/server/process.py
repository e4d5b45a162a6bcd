"""A running ComfyUI process with the probe in it, and the requests that the probe answers."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import requests

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.model.job import Job
from comfy_test.runner.observations import (
    Grown,
    Logged,
    Observation,
    Observations,
    Restarting,
    RoutesListed,
    Settled,
    Signal,
    VramHeld,
    WorkerFrame,
    WorkerSeen,
)
from comfy_test.runner.process.child import Child
from comfy_test.runner.process.waiting import is_listening, wait_until
from comfy_test.runner.server.forking import ProbeFiles
from comfy_test.runner.targets.base import Target

_OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_CLEARING_SECONDS = 30
_SIGKILL = 9
_IDLE_PERCENT = 10
_LATEST = 20
"""How many observations other threads may still write while the process replaces itself."""


class Server:
    """One ComfyUI process. A restart creates a new object."""

    _taken = 0
    """How many of the observations `take_logged` has looked at."""

    def __init__(self, job: Job, target: Target, files: ProbeFiles, child: Child) -> None:
        self._job, self._target, self._stacks, self.child = job, target, files.stacks, child
        self._oom_kills = _oom_kills()
        self.observations = Observations(files.records)
        self.has_run = False
        self._seed: int | None = None
        self.checked = 0
        """How many of the observations have been searched for faults of the probe's own."""
        self.api = ComfyUIClient(f"http://127.0.0.1:{job.port}")
        self.vram_held = 0
        """The bytes of VRAM that torch held after memory was last freed."""

    @property
    def exit_code(self) -> int | None:
        """The exit code of the ComfyUI process, or None while it runs."""
        return self.child.process.poll()

    @property
    def restart(self) -> Restarting | None:
        """The observation that the process has replaced itself, if it has. The new process has no probe."""
        latest = self.observations.since(max(0, self.observations.mark() - _LATEST))
        return next((seen for seen in latest if isinstance(seen, Restarting)), None)

    @property
    def has_ended(self) -> bool:
        """Whether the process that has the probe is gone."""
        return self.exit_code is not None or self.restart is not None

    def take_logged(self) -> list[Logged]:
        """Return the exceptions that have only reached the log since the last call."""
        seen = self.observations.since(self._taken)
        self._taken += len(seen)
        return [each for each in seen if isinstance(each, Logged)]

    @property
    def ran_out_of_memory(self) -> bool:
        """Whether the kernel killed the process because the lane ran out of memory."""
        return self.exit_code == -_SIGKILL and _oom_kills() > self._oom_kills

    def wait_for_boot(self) -> bool:
        """Wait until ComfyUI opens its port, which it does after every pack has loaded. Return whether it did."""
        wait_until(lambda: self.has_ended or is_listening(self._job.port), self._job.limits.boot_seconds)
        return not self.has_ended and is_listening(self._job.port)

    def extend(self, variables: Mapping[str, str | None], plugins: Iterable[Path]) -> None:
        """Have the probe set variables and load plugins."""
        self._ask({"ask": "extend", "variables": variables, "plugins": list(map(self._target.inside, plugins))})

    def examine(self, ask: str, nodes: Sequence[str], stubs: Sequence[str] = ()) -> tuple[list[Observation], bool]:
        """Have the probe examine node classes. Return its observations, and whether it finished."""
        return self._ask({"ask": ask, "ids": nodes, "stubs": stubs})

    def routes(self) -> tuple[str, ...]:
        """Return the paths of the server's routes, in which `{name}` stands for any text."""
        seen, _ = self._ask({"ask": "routes"})
        return next((each.paths for each in seen if isinstance(each, RoutesListed)), ())

    def seed(self, seed: int) -> None:
        """Have the probe seed Python's, NumPy's and torch's generators with `seed` before each later prompt."""
        if seed != self._seed:
            self._seed = seed
            self._ask({"ask": "seed", "seed": seed})

    def trace(self, on: bool) -> None:
        """Turn on or off the probe's digests of each node's inputs and outputs."""
        self._ask({"ask": "trace", "on": on})

    def settle(self) -> tuple[Grown, ...]:
        """Have the probe free all unused memory. Return the packs' variables that grew since the last call."""
        seen, _ = self._ask({"ask": "settle"})
        return next((each.grown for each in seen if isinstance(each, Settled)), ())

    def free_vram(self) -> tuple[int, int]:
        """Ask ComfyUI to free its VRAM. Return the bytes that torch held after the last call, and holds now."""
        before = self.vram_held
        if self.clear_cache(self.observations.mark()):
            seen, _ = self._ask({"ask": "vram"})
            self.vram_held = next((each.size or 0 for each in seen if isinstance(each, VramHeld)), before)
        return before, self.vram_held

    def clear_cache(self, mark: int) -> bool:
        """Make sure that ComfyUI has cleared its cache since `mark`, and return whether it has.

        /free is only a request, and a busy worker misses it, so the request is repeated.
        """
        for attempt in range(2 * _CLEARING_SECONDS):
            if self.wait_for_signal("cache_cleared", mark, 0.5 if attempt else 0):
                return True
            self.api.free_memory()
        return False

    def forget(self, prompt_id: str) -> None:
        """Delete a prompt from ComfyUI's history."""
        with suppress(requests.RequestException):  # If the server is gone, the next request shows that.
            self.api.session.post(f"{self.api.base_url}/history", json={"delete": [prompt_id]}, timeout=60)

    def _ask(self, request: dict[str, object], seconds: float | None = None) -> tuple[list[Observation], bool]:
        mark = self.observations.mark()
        assert self.child.process.stdin is not None
        with suppress(OSError):  # This is a broken pipe, which Windows reports as an invalid argument.
            self.child.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.child.process.stdin.flush()
        answered = self.wait_for_signal("answered", mark, seconds or self._job.limits.constructors_seconds)
        return self.observations.since(mark), answered

    def wait_for_signal(self, kind: str, mark: int, seconds: float) -> bool:
        """Wait for a `Signal` of this kind after `mark`, or for the server's end. Return whether it came."""

        def given() -> bool:
            return any(isinstance(seen, Signal) and seen.kind == kind for seen in self.observations.since(mark))

        wait_until(lambda: given() or self.has_ended, seconds)
        return given()

    def is_idle(self) -> bool:
        """Watch the process for a moment, and return whether it hardly used the processor."""
        with suppress(psutil.Error):
            return bool(psutil.Process(self.child.process.pid).cpu_percent(0.3) < _IDLE_PERCENT)
        return False

    def worker_stack(self, lock_names: Iterable[str] = ()) -> tuple[WorkerFrame, ...]:
        """Return the stack of the thread that runs nodes, or nothing if native code holds the GIL.

        Use this on a server that may be healthy. `stacks` needs no GIL, and so could crash it.
        """
        seen, _ = self._ask({"ask": "worker", "names": sorted(lock_names)}, 0.5)
        return next((each.frames for each in seen if isinstance(each, WorkerSeen)), ())

    def stacks(self) -> str:
        """Return every thread's Python stack: as it is now, or as it was when a signal killed the server."""
        if self.exit_code is None:
            self._stacks.write_bytes(b"")
            self._target.ask_for_stacks(self.child, self._stacks)
            sizes = [0]

            def written() -> bool:
                sizes.append(self._stacks.stat().st_size)
                return sizes[-1] == sizes[-2] > 0

            wait_until(written, 3, 0.1)
        return self._stacks.read_text("utf-8", errors="replace").partition("\nExtension modules:")[0]


def _oom_kills() -> int:
    """Return how many of the lane's processes the kernel has killed for memory, under cgroups v1 or v2."""
    for counter in map(Path, _OOM_COUNTERS):
        if counter.exists() and (count := re.search(r"^oom_kill (\d+)", counter.read_text("ascii"), re.MULTILINE)):
            return int(count[1])
    return 0
