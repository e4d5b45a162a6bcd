"""Standard output and error that never raise, so that a closed pipe or terminal costs a run only its display."""

from __future__ import annotations

import errno
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from comfy_test.errors import EXIT_BROKEN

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
