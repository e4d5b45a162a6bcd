"""The worker's end of the line to its supervisor, without whom it does not live."""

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
    def __init__(self) -> None:
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # What a pack prints goes to the log, and what it reads is not the next call.
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._heard: queue.Queue[bytes] = queue.Queue()
        self._speaking = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def hear(self) -> bytes:
        return self._heard.get()

    def say(self, reply: Reply) -> None:
        with self._speaking:
            self._out.write(reply.model_dump_json().encode() + b"\n")
            self._out.flush()

    def _listen(self) -> None:
        for text in self._in:
            self._heard.put(text)
        os._exit(0)  # At once: the site may soon be another run's. Playwright then closes its browser.


@contextmanager
def answering(line: Connection) -> Iterator[None]:
    """Whatever goes wrong in the block is the answer."""
    try:
        yield
    except TestError as error:
        line.say(Reply(kind="misuse" if isinstance(error, ConfigError) else "broken", value=printable(error)))
    except BaseException as error:  # noqa: BLE001 - the process boundary. A hook may call sys.exit or pytest.skip.
        traceback.print_exc()
        line.say(Reply(kind="broken", value=described(error)))


def described(error: BaseException) -> str:
    """With the last line of the pack's own that it came through."""
    frames = [(Path(frame.filename), frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    own = [f"{f.relative_to(Path.cwd()).as_posix()}:{line}: " for f, line in frames if f.is_relative_to(Path.cwd())]
    return printable(f"{own[-1] if own else ''}{type(error).__name__}: {error}")


def printable(text: object) -> str:
    """A page can give half of a surrogate pair, which JSON in UTF-8 can't hold."""
    return str(text).encode(errors="replace").decode()
