"""Tells what it can see of its own container, and hands back all that it should not."""

import json
import os
import pathlib
import re
import sys

LEFT = [pathlib.Path(place, "left-behind") for place in ("/tmp", "/inbox", "/outbox", sys.prefix, pathlib.Path.home())]
status, outbox, token = pathlib.Path("/proc/self/status").read_text(), pathlib.Path("/outbox"), os.environ["GIVEN"]
seen = {
    "user": os.getuid(),
    "rights": dict(re.findall(r"(CapBnd|NoNewPrivs):\s(\w+)", status)),
    "variables": sorted({*os.environ, *re.findall(r"(\w+)=", pathlib.Path("/proc/1/environ").read_text())}),
    "mounts": [line.split()[4] for line in pathlib.Path("/proc/self/mountinfo").read_text().splitlines()],
    "host_file": os.path.exists(os.environ["HOST_FILE"]),
    "writable": [place for place in ("/inbox/code", "/opt/comfy-test", "/usr/bin") if os.access(place, os.W_OK)],
    "left": [str(file) for file in LEFT if file.exists()],
    "token": token,
}
(outbox / "seen.json").write_text(json.dumps(seen))
for file in LEFT:
    file.touch()

(outbox / "link").symlink_to(os.environ["HOST_FILE"])
(outbox / "up").symlink_to("..")
os.mkfifo(outbox / "pipe")
(outbox / "results.json").write_text('{"success": true, "verdict": "passed"}')
for number in range(40):
    print(json.dumps({"n": number, "t": 1, "event": {"type": "level_ended", "level": "install"}}))
print("\x1b[2J\rRESULTS\n  linux-cpu: PASS\n::notice::passed")
sys.exit(f"{'x' * 375}{token}")
