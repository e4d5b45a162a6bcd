"""Forwards ports between two containers that can't share a network, so that each finds the other on 127.0.0.1.

This file is sent as the text of a command, so it imports only the standard library. From the network, it accepts only
the other container's connections.
Usage: python -c TEXT OTHER_ADDRESS OWN_PORT OTHER_PORT TIMEOUT_SECONDS
"""

import socket
import sys
import threading
import time
from contextlib import suppress

OUTER = 20000
"""The offset from a port on 127.0.0.1 to the matching port on the container network."""


def listen(at: tuple[str, int], allowed: str, to: tuple[str, int], timeout: float) -> None:
    """Accept the connections that come to `at` from the address `allowed`, and forward each one to `to`."""
    with socket.create_server(at) as listener:
        while True:
            near, (address, _) = listener.accept()
            if address == allowed:
                threading.Thread(target=join, args=(near, to, timeout), daemon=True).start()
            else:
                near.close()


def join(near: socket.socket, to: tuple[str, int], timeout: float) -> None:
    """Connect to `to`, and copy data in both directions until both have ended."""
    with near, suppress(OSError), connect(to, time.monotonic() + timeout) as far:
        back = threading.Thread(target=copy_stream, args=(far, near), daemon=True)
        back.start()
        copy_stream(near, far)
        back.join()


def connect(to: tuple[str, int], deadline: float) -> socket.socket:
    """Open a connection, and retry until the deadline while it is refused."""
    while True:
        try:
            return socket.create_connection(to)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def copy_stream(source: socket.socket, sink: socket.socket) -> None:
    """Copy data from one socket to the other until the source ends."""
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def main(other: str, own_port: int, other_port: int, timeout: float) -> None:
    """Forward both ports. A connection waits `timeout` seconds for the program at `own_port` to start listening."""
    inward = (("0.0.0.0", OUTER + own_port), other, ("127.0.0.1", own_port), timeout)
    threading.Thread(target=listen, args=inward, daemon=True).start()
    listen(("127.0.0.1", other_port), "127.0.0.1", (other, OUTER + other_port), 60)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
