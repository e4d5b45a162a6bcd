"""The worker's side of the connection to its supervisor. The worker exits when the connection closes."""

from __future__ import annotations

import os
import queue
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from comfy_test.errors import ConfigError, TestError
from comfy_test.scenarios.model.protocol import Reply


class Connection:
    """The worker's original standard input and output, reserved for messages from and to the supervisor."""

    def __init__(self) -> None:
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # What a pack prints goes to the log, and what it reads is not the next call.
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._received: queue.Queue[bytes] = queue.Queue()
        self._send_lock = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def receive(self) -> bytes:
        """Wait for the supervisor's next message, and return it."""
        return self._received.get()

    def send(self, reply: Reply) -> None:
        """Send a reply to the supervisor. Any thread may call this."""
        with self._send_lock:
            self._out.write(reply.model_dump_json().encode() + b"\n")
            self._out.flush()

    def _listen(self) -> None:
        for text in self._in:
            self._received.put(text)
        os._exit(0)  # Exit at once, as another run may soon use the site. Playwright then closes its browser.


@contextmanager
def answering(connection: Connection) -> Iterator[None]:
    """Send any exception that the block raises to the supervisor, as the reply to its call."""
    try:
        yield
    except TestError as error:
        connection.send(Reply(kind="misuse" if isinstance(error, ConfigError) else "broken", value=printable(error)))
    except BaseException as error:  # noqa: BLE001 - the process boundary. A hook may call sys.exit or pytest.skip.
        traceback.print_exc()
        connection.send(Reply(kind="broken", value=described(error)))


def described(error: BaseException) -> str:
    """Describe an exception, with the last file and line of the pack's own code in its traceback."""
    frames = [(Path(frame.filename), frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    own = [f"{f.relative_to(Path.cwd()).as_posix()}:{line}: " for f, line in frames if f.is_relative_to(Path.cwd())]
    return printable(f"{own[-1] if own else ''}{type(error).__name__}: {error}")


def printable(text: object) -> str:
    """Convert a value to text that UTF-8 can encode. A page can return half of a surrogate pair."""
    return str(text).encode(errors="replace").decode()
