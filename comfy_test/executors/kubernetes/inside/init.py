"""Runs a command as process 1 of a container, and stays alive for some seconds after the command ends.

A finished container accepts no exec, so the host needs that time to collect the results.
It also prints the progress in the runner's events, for `kubectl logs`.
Usage: python -c TEXT SECONDS EVENTS_FILE COMMAND...
"""

import collections
import contextlib
import json
import os
import pathlib
import re
import signal
import subprocess
import sys
import threading
import time

PROGRESS = {
    "level_started": "Level {level}",
    "level_ended": "Level {level} {outcome}",
    "workflow_ended": "A workflow ended: {status}",
    "ladder_ended": "The lane has finished, and waits to be collected",
}
"""These lines quote none of the pack's output, because only the host can mask its secrets."""


def print_progress(events: pathlib.Path) -> None:
    """Print a line for each event that shows progress, as the file grows."""
    while not events.exists():
        time.sleep(0.5)
    with events.open("rb") as file:
        while True:
            line = b""
            while not line.endswith(b"\n") and len(line) < 4096:
                line += (part := file.readline(4096))
                time.sleep(0 if part else 0.25)
            with contextlib.suppress(ValueError, LookupError, TypeError):
                event = json.loads(line.partition(b" ")[2])["event"]
                print(PROGRESS[event["type"]].format(**event), flush=True)


signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
threading.Thread(target=print_progress, args=[pathlib.Path(sys.argv[2])], daemon=True).start()
child = subprocess.Popen(sys.argv[3:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
tail: collections.deque[bytes] = collections.deque(maxlen=30)
reader = threading.Thread(target=tail.extend, args=[child.stdout], daemon=True)
reader.start()
while (reaped := os.wait())[0] != child.pid:
    pass
code = os.waitstatus_to_exitcode(reaped[1])
code = code if code >= 0 else 128 - code
reader.join(1)
output = b"".join(tail).decode(errors="replace")[-8000:]
print(output, flush=True)
# The cluster reports an out-of-memory kill only for process 1.
counters = map(pathlib.Path("/sys/fs/cgroup").joinpath, ("memory.events", "memory/memory.oom_control"))
oom = code == 137 and any(re.search(rb"oom_kill [1-9]", file.read_bytes()) for file in counters if file.exists())
pathlib.Path("/tmp/.ending").write_text(json.dumps([code, output, oom]), "ascii")
pathlib.Path("/tmp/.ending").replace("/tmp/.ended")
if os.getpid() == 1:
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
time.sleep(float(sys.argv[1]))
sys.exit(code)
