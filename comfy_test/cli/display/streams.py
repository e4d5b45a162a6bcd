"""Wrappers that make standard output and error safe.

The streams never raise, so a closed pipe or terminal does not stop a run. In a GitHub Actions job, whose runner
executes some lines of output as workflow commands, a pack's text can't issue such a command.
"""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO, cast

from comfy_test.errors import EXIT_BROKEN

if TYPE_CHECKING:
    from comfy_test.host.output.recording import LaneRun


_NO_READER = (errno.EPIPE, errno.EIO, errno.EINVAL, errno.ECONNRESET)
"""The errors that mean that nobody reads. A closed terminal gives EIO, and a closed pipe on Windows EINVAL."""


class _TolerantStream(io.RawIOBase):
    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self.error: OSError | None = None

    def write(self, data: Any) -> int | None:
        try:
            return len(data) if self.error else self._raw.write(data)
        except OSError as error:
            self.error = error
            return len(data)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return bool(self._raw.isatty())

    def fileno(self) -> int:
        return int(self._raw.fileno())


@contextmanager
def tolerant_streams() -> Iterator[None]:
    """Make standard output and error ignore write errors within the block.

    Output that nobody reads does not change the exit code. If a full disk cut the output short, the command fails.
    """
    raws = {}
    for name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper) and stream is getattr(sys, f"__{name}__"):
            raws[name] = _TolerantStream(getattr(stream.buffer, "raw", stream.buffer))
            by_line = stream.line_buffering or stream.write_through
            # A pipe on Windows can't encode every character, so such characters are replaced.
            wrapped = io.TextIOWrapper(
                io.BufferedWriter(raws[name]), stream.encoding, "replace", line_buffering=by_line
            )
            setattr(sys, name, wrapped)
    try:
        yield
    except SystemExit as ending:
        if "stdout" in raws:
            sys.stdout.flush()
            if (error := raws["stdout"].error) and error.errno not in _NO_READER:
                print(f"comfy-test: Standard output could not be written: {error.strerror}.", file=sys.stderr)
                sys.exit(ending.code or EXIT_BROKEN)
        raise


class GuardedStream(io.TextIOBase):
    """A text stream that escapes GitHub workflow commands, so that no pack's text can issue one."""

    def __init__(self, stream: TextIO) -> None:
        self.unguarded = stream
        self._line = ""

    def write(self, text: str) -> int:
        """Write `text` with each workflow command escaped, and return its length."""
        from comfy_test.report.github import defused

        # A command may arrive in pieces, so each piece is checked together with the start of its line.
        safe = defused(self._line + text)
        self.unguarded.write(safe[len(self._line) :])
        self._line = safe[max(safe.rfind("\n"), safe.rfind("\r")) + 1 :]
        return len(text)

    def flush(self) -> None:
        """Flush the wrapped stream, unless it is closed."""
        if not self.unguarded.closed:
            self.unguarded.flush()

    def isatty(self) -> bool:
        """Return whether the wrapped stream is a terminal."""
        return self.unguarded.isatty()

    def fileno(self) -> int:
        """Return the file descriptor of the wrapped stream."""
        return self.unguarded.fileno()


def on_github() -> bool:
    """Return whether this process runs in a GitHub Actions job."""
    return os.environ.get("GITHUB_ACTIONS") == "true"


def guard_output() -> None:
    """Escape workflow commands in standard output and error, if this is a GitHub Actions job."""
    if on_github():
        sys.stdout, sys.stderr = cast(TextIO, GuardedStream(sys.stdout)), cast(TextIO, GuardedStream(sys.stderr))


def report_runs_to_github(runs: Sequence[LaneRun], pack: str, stream: TextIO) -> None:
    """Write the job summary and annotations for the runs, if this is a GitHub Actions job."""
    if on_github():
        from comfy_test.host.features.github import summarise_runs

        _print_commands(summarise_runs([run.results for run in runs], pack), stream)


def report_not_run_to_github(reasons: Mapping[str, str], stream: TextIO) -> None:
    """Report the lanes that did not run, and why, if this is a GitHub Actions job."""
    if on_github():
        from comfy_test.host.features.github import summarise_not_run

        _print_commands(summarise_not_run(reasons), stream)


def _print_commands(commands: Iterable[object], stream: TextIO) -> None:
    for command in commands:
        print(command, file=getattr(stream, "unguarded", stream), flush=True)
