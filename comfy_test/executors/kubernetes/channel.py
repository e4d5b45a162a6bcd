"""Carries the input and output of one command in a pod over a WebSocket, and verifies file transfers."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterator
from typing import IO

import websocket

from comfy_test.errors import BrokenError
from comfy_test.executors.kubernetes.api import DroppedError

MOST_BYTES = 8 * 2**30
_STDIN, _STDOUT, _STDERR = b"\0", b"\1", b"\2"
_CHUNK_BYTES = 1 << 18
_POLL_SECONDS = 0.5
_PING_SECONDS = 10
_TIMEOUT_SECONDS = 45
_TRAILER_BYTES = 8 + 32


class Channel:
    """The WebSocket of one command that runs in a pod."""

    def __init__(self, socket: websocket.WebSocket, still_wanted: Callable[[], object]) -> None:
        """Wrap a socket. `still_wanted` is called whenever no data arrives, and may raise to end the wait.

        It is needed because a node that is lost closes no connection.
        """
        self._socket, self._still_wanted = socket, still_wanted
        self._stderr = b""

    def send(self, content: IO[bytes]) -> None:
        """Write a file's content to the command's standard input."""
        while chunk := content.read(_CHUNK_BYTES):
            self._still_wanted()
            self._write(chunk)

    def output(self) -> Iterator[bytes]:
        """Yield the command's standard output, until the connection closes or stops answering pings."""
        last_received = pinged = time.monotonic()
        while time.monotonic() - last_received < _TIMEOUT_SECONDS:
            try:
                self._socket.settimeout(_POLL_SECONDS)
                if time.monotonic() - pinged > _PING_SECONDS:
                    pinged = time.monotonic()
                    self._socket.ping()
                kind, data = self._socket.recv_data(control_frame=True)
            except websocket.WebSocketTimeoutException:
                self._still_wanted()
                continue
            except (websocket.WebSocketException, OSError):
                return
            if kind == websocket.ABNF.OPCODE_CLOSE:
                return
            if kind == websocket.ABNF.OPCODE_BINARY and data[1:]:
                if data[:1] == _STDOUT:
                    yield data[1:]
                elif data[:1] == _STDERR:
                    self._stderr = (self._stderr + data[1:])[-2000:]
            last_received = time.monotonic()

    def receive(self, into: IO[bytes]) -> None:
        """Write what inside/transfer.py sends to a file. Raise DroppedError unless its size and hash are correct."""
        chunks, held, hashed, size = self.output(), bytearray(), hashlib.sha256(), 0

        def take(count: int) -> bytes:
            while len(held) < count:
                if (chunk := next(chunks, None)) is None:
                    raise self._cut_short(size)
                held.extend(chunk)
            taken = bytes(held[:count])
            del held[:count]
            return taken

        while left := int.from_bytes(take(4), "big"):
            if size + left > MOST_BYTES:
                raise BrokenError(f"The lane's output is over {MOST_BYTES >> 30} GiB, and was not collected.")
            while left:
                self._still_wanted()
                chunk = take(min(left, _CHUNK_BYTES))
                hashed.update(chunk)
                left, size = left - len(chunk), size + into.write(chunk)
        if take(_TRAILER_BYTES) != size.to_bytes(8, "big") + hashed.digest():
            raise DroppedError("what came has not the size and hash of what was sent")
        self._write(b"\n")

    def close(self) -> None:
        """Close the connection at once."""
        self._socket.shutdown()  # type: ignore[no-untyped-call]

    def _write(self, data: bytes) -> None:
        try:
            self._socket.settimeout(_TIMEOUT_SECONDS)
            self._socket.send_binary(_STDIN + data)
        except (websocket.WebSocketException, OSError) as error:
            raise DroppedError(error) from None

    def _cut_short(self, size: int) -> Exception:
        if b"Traceback" in self._stderr:
            cause = self._stderr.decode(errors="replace").splitlines()[-1]
            return BrokenError(f"A transfer failed in the pod: {cause}.")
        return DroppedError(f"the connection ended after {size:,} bytes")
