"""Shows screens in xterm on an X display of its own, as they arrive, and photographs the display after each.

/inbox/play.json has the sizes. Screen N is /inbox/N, which is whole once /inbox/N.sent exists. An empty one ends.

terminal.py        Starts the display, and on it xterm, which runs:
terminal.py play   Prints each screen, and leaves the display as /outbox/<number>: BGRX pixels, compressed by zlib.
"""

import json
import os
import struct
import subprocess
import sys
import time
import traceback
import tty
import zlib
from itertools import count, takewhile
from pathlib import Path
from typing import Any

PLAY = Path("/inbox/play.json")
OUTBOX = Path("/outbox")
FRAMEBUFFER = Path("/tmp/Xvfb_screen0")
FAULT = Path("/tmp/fault")
# xterm has to ask the X server where its window is, so by its answer the server has drawn all that came before.
WHERE_IS_THE_WINDOW = b"\x1b[13t"


def record(job: dict[str, Any]) -> None:
    ready, told = os.pipe()
    display = ["Xvfb", "-displayfd", str(told), "-screen", "0", f"{job['width']}x{job['height']}x24"]
    display += ["-fbdir", str(FRAMEBUFFER.parent), "-nolisten", "tcp", "-nocursor", "-dpi", "72"]
    with subprocess.Popen(display, pass_fds=[told]) as server:
        try:
            os.close(told)
            with os.fdopen(ready) as pipe:
                number = pipe.readline().strip()
            if not number:
                sys.exit("Xvfb did not start.")
            terminal = ["xterm", "-display", f":{number}", "-geometry", f"{job['columns']}x{job['rows']}+0+0", "-u8"]
            terminal += ["-fa", "DejaVu Sans Mono", "-fd", "WenQuanYi Micro Hei Mono", "-fs", "15"]
            terminal += ["-bg", job["background"], "-b", "12", "-bw", "0", "+j", "-xrm", "*scaleHeight: 1.1"]
            terminal += ["-xrm", "*disallowedWindowOps: GetIconTitle,GetWinTitle,GetSelection,SetSelection,SetXprop"]
            status = subprocess.run([*terminal, "-e", sys.executable, "-I", __file__, "play"], check=False).returncode
        finally:
            server.terminate()
    if status or FAULT.exists():
        sys.exit(FAULT.read_text("utf-8") if FAULT.exists() else f"xterm ended with status {status}.")


def arrival(number: int) -> bytes:
    # The host removes this container if it goes away, so the wait needs no limit of its own.
    while not PLAY.with_name(f"{number}.sent").exists():
        time.sleep(0.02)
    return PLAY.with_name(str(number)).read_bytes()


def play() -> None:
    tty.setraw(0)
    for number, screen in enumerate(takewhile(bool, map(arrival, count()))):
        sys.stdout.buffer.write(screen + WHERE_IS_THE_WINDOW)
        sys.stdout.buffer.flush()
        while (answer := os.read(0, 1)) != b"t":
            if not answer:
                raise EOFError("xterm has gone.")
        (OUTBOX / str(number)).write_bytes(zlib.compress(pixels(FRAMEBUFFER.read_bytes()), 1))


def pixels(xwd: bytes) -> bytes:
    header = struct.unpack_from(">25I", xwd)
    header_size, height, bytes_a_row, colours = header[0], header[5], header[12], header[19]
    start = header_size + 12 * colours
    return xwd[start : start + height * bytes_a_row]


if __name__ == "__main__":
    if sys.argv[1:] == ["play"]:
        # What is printed inside xterm is lost with it.
        sys.excepthook = lambda _, error, __: FAULT.write_text("".join(traceback.format_exception(error)), "utf-8")
        play()
    else:
        record(json.loads(PLAY.read_bytes()))
