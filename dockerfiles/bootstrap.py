"""All of comfy-test that an image holds. The rest travels with each job, so it always matches the host.

bootstrap.py wait                 Waits for the host to fill the inbox, then runs the module that it names.
bootstrap.py follow FILE OFFSET   Copies FILE to standard output from OFFSET, as it grows, for ever.
"""

import runpy
import sys
import time
from pathlib import Path

INBOX = Path("/inbox")
PATIENCE_SECONDS = 900
POLL_SECONDS = 0.02


def wait() -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    start = INBOX / "start"  # The last file that the host sends. Its newline shows that it is whole.
    while not (start.exists() and start.read_text("utf-8").endswith("\n")):
        if time.monotonic() > deadline:
            sys.exit(f"No job came in {PATIENCE_SECONDS} s.")
        time.sleep(POLL_SECONDS)
    sys.path.insert(0, str(INBOX / "code"))
    sys.argv[1:] = [str(INBOX / "job.json")]
    runpy.run_module(start.read_text("utf-8").strip(), run_name="__main__", alter_sys=True)


def follow(file: Path, offset: int) -> None:
    while not file.exists():
        time.sleep(POLL_SECONDS)
    with file.open("rb", buffering=0) as growing:
        growing.seek(offset)
        while True:
            if chunk := growing.read(1 << 16):
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
            else:
                time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    if sys.argv[1] == "follow":
        follow(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        wait()
