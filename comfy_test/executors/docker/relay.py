"""Gives two containers that can't share a network what they need of each other's 127.0.0.1.

It travels as the text of a command, so it stands alone. It answers no address but the other container's.

Usage: python -c TEXT OTHER_ADDRESS OWN_PORT OTHER_PORT PATIENCE_SECONDS
"""

import socket
import sys
import threading
import time
from contextlib import suppress

OUTER = 20000
"""Added to a port for its twin on the container network."""


def listen(at: tuple[str, int], allowed: str, to: tuple[str, int], patience: float) -> None:
    with socket.create_server(at) as listener:
        while True:
            near, (address, _) = listener.accept()
            if address == allowed:
                threading.Thread(target=join, args=(near, to, patience), daemon=True).start()
            else:
                near.close()


def join(near: socket.socket, to: tuple[str, int], patience: float) -> None:
    with near, suppress(OSError), connect(to, time.monotonic() + patience) as far:
        back = threading.Thread(target=carry, args=(far, near), daemon=True)
        back.start()
        carry(near, far)
        back.join()


def connect(to: tuple[str, int], deadline: float) -> socket.socket:
    while True:
        try:
            return socket.create_connection(to)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def carry(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def main(other: str, own_port: int, other_port: int, patience: float) -> None:
    """`patience` is how long a connection waits for the program at `own_port` to start listening."""
    inward = (("0.0.0.0", OUTER + own_port), other, ("127.0.0.1", own_port), patience)
    threading.Thread(target=listen, args=inward, daemon=True).start()
    listen(("127.0.0.1", other_port), "127.0.0.1", (other, OUTER + other_port), 60)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
