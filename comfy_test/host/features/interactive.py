"""A lane for interactive use: a shell in it, or its ComfyUI in the user's browser. It is no test, and is not kept."""

from __future__ import annotations

import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from comfy_test.errors import EXIT_BROKEN, EXIT_INTERRUPTED, BrokenError, ConfigError
from comfy_test.executors.base import Pod
from comfy_test.executors.docker.executor import DockerExecutor
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.journal import Journal, Listener
from comfy_test.host.lane.follow import follow
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.output.recording import results_so_far
from comfy_test.host.request import Request
from comfy_test.host.run import run_on_docker
from comfy_test.model.event import LevelsEnded, Log
from comfy_test.model.job import Job
from comfy_test.model.result import TestResult

LONGEST_SECONDS = 24 * 3600
USUAL_PORT = 8188


@dataclass(frozen=True)
class InteractiveLane:
    """A running lane that the user can open a shell in, or connect a browser to."""

    results: TestResult
    """The results of the levels that prepared the lane."""
    _executor: DockerExecutor
    _job: Job
    _journal: Journal

    @property
    def address(self) -> str:
        """The URL at which the host reaches the lane's ComfyUI."""
        return f"http://127.0.0.1:{self._executor.published_port()}"

    def shell(self, command: Sequence[str]) -> int:
        """Run a command, or else bash, in the lane, and return its exit code.

        This uses Docker's own client, which supports every kind of terminal.
        """
        terminal = ["--tty"] if sys.stdin.isatty() and sys.stdout.isatty() else []
        inside = ["bash", "-c", '. "$0" && exec "$@"', self._job.places.shell_setup, *(command or ["bash"])]
        return subprocess.call(["docker", "exec", "--interactive", *terminal, self._executor.name("lane"), *inside])

    def log(self) -> Iterator[str]:
        """Yield ComfyUI's new log lines. Raise BrokenError when ComfyUI has ended."""
        entries = follow(
            self._executor, self._job.places.events, self._job.signing_key, LONGEST_SECONDS, to_the_end=True
        )
        for entry in dropwhile(lambda entry: not isinstance(entry.event, LevelsEnded), entries):
            if isinstance(entry.event, Log):
                yield self._journal.masked(entry.event.text)


def require_docker_client() -> None:
    """Raise BrokenError if the `docker` program is not on the PATH."""
    if not shutil.which("docker"):
        raise BrokenError("A shell needs Docker's own command-line client. Put `docker` on the PATH.")


def port_to_publish(asked: int | None) -> int:
    """Return the host's port for the lane's ComfyUI, or 0 to let the engine choose one."""
    try:
        socket.create_server(("127.0.0.1", USUAL_PORT if asked is None else asked)).close()
    except OSError as error:
        if asked is None:
            return 0
        raise ConfigError(f"Port {asked} can't be used: {error.strerror}. Choose another with --port.") from None
    return USUAL_PORT if asked is None else asked


def run_interactive_lane(
    request: Request,
    listeners: Iterable[Listener],
    resolver_of: Callable[[Request, Path], Resolver],
    use: Callable[[InteractiveLane], int],
    port: int | None = None,
) -> int:
    """Prepare a lane, call `use` with it, and return the exit code from `use`. With a `port`, serve ComfyUI on it."""
    if request.options.offline and port is not None:
        raise ConfigError("--network none would cut off the port too. Leave it out, or use `docker shell`.")
    codes: list[int] = []

    def held(resolver: Resolver, executor: DockerExecutor, job: Job, journal: Journal, folder: Path) -> None:
        resolver.conclude(journal, folder)
        codes.append(use(InteractiveLane(results_so_far(folder), executor, job, journal)))

    def interactive_resolver(request: Request, scratch: Path) -> Resolver:
        resolver = resolver_of(request, scratch)
        levels = ("install",) if port is None else ("registration",)
        resolver.request = replace(resolver.request, levels=levels, last_level=None, since=None)
        resolver.keep_alive = _InteractiveKeepAlive(port, lambda *given: held(resolver, *given))
        return resolver

    with scratch_folder() as logs:
        [run] = run_on_docker(replace(request, logs=logs), listeners, interactive_resolver)
    if run.results.interrupted:
        return EXIT_INTERRUPTED
    if not codes and run.results.reason:
        raise BrokenError(run.results.reason)
    return codes[0] if codes else EXIT_BROKEN


@dataclass(frozen=True)
class _InteractiveKeepAlive:
    port: int | None
    after_levels: Callable[[DockerExecutor, Job, Journal, Path], None]

    def configure(self, job: Job, pod: Pod) -> tuple[Job, Pod]:
        limits = job.limits.model_copy(update={"hold_seconds": LONGEST_SECONDS})
        job = job.model_copy(update={"for_a_person": True, "limits": limits})
        if self.port is None:
            return job, pod
        # ComfyUI listens on every address of the lane. The engine forwards only the host's loopback address to it.
        return job.model_copy(update={"listen": "0.0.0.0"}), replace(pod, published=(self.port, job.port))
