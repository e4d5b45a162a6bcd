"""Standard output and error that never raise, so that a closed pipe or terminal costs a run only its display.

Printing in a GitHub Actions job, whose runner takes some lines of output as orders.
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
"""A closed terminal gives the second, and a closed pipe on Windows the third."""


class _Tolerant(io.RawIOBase):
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
    """Output that nobody reads changes no exit code. Output that a full disk has cut short is no success."""
    raws = {}
    for name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper) and stream is getattr(sys, f"__{name}__"):
            raws[name] = _Tolerant(getattr(stream.buffer, "raw", stream.buffer))
            by_line = stream.line_buffering or stream.write_through
            # A Windows pipe can't show every name.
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


class Guarded(io.TextIOBase):
    """A stream on which nothing that a pack wrote, whichever command prints it, can pose as a workflow command."""

    def __init__(self, stream: TextIO) -> None:
        self.unguarded = stream
        self._line = ""

    def write(self, text: str) -> int:
        from comfy_test.report.github import defused

        # A command may arrive in pieces, so each is judged together with the start of its line.
        safe = defused(self._line + text)
        self.unguarded.write(safe[len(self._line) :])
        self._line = safe[max(safe.rfind("\n"), safe.rfind("\r")) + 1 :]
        return len(text)

    def flush(self) -> None:
        if not self.unguarded.closed:
            self.unguarded.flush()

    def isatty(self) -> bool:
        return self.unguarded.isatty()

    def fileno(self) -> int:
        return self.unguarded.fileno()


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def guard_output() -> None:
    if on_github():
        sys.stdout, sys.stderr = cast(TextIO, Guarded(sys.stdout)), cast(TextIO, Guarded(sys.stderr))


def tell_of_runs(runs: Sequence[LaneRun], pack: str, stream: TextIO) -> None:
    if on_github():
        from comfy_test.host.features.github import summarise_runs

        _order(summarise_runs([run.results for run in runs], pack), stream)


def tell_of_lanes_not_run(reasons: Mapping[str, str], stream: TextIO) -> None:
    if on_github():
        from comfy_test.host.features.github import summarise_not_run

        _order(summarise_not_run(reasons), stream)


def _order(commands: Iterable[object], stream: TextIO) -> None:
    for command in commands:
        print(command, file=getattr(stream, "unguarded", stream), flush=True)
