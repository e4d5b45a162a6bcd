"""Runs a command as process 1 of a container, and stays alive for some seconds after the command ends.

A finished container accepts no exec, so the host needs that time to collect the results.
Usage: python -c TEXT SECONDS COMMAND...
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

signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
child = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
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
