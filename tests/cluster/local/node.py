"""Process 1 of the cluster's own process and mount namespaces. When it ends, so does all that it started."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

COVERED = ("/run", "/var/log", "/var/lib/cni", "/var/lib/kubelet")
# The kubelet would set these for the whole machine.
KERNEL_SETTINGS = "vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops"
KERNEL_SETTINGS += " kernel/keys/root_maxkeys kernel/keys/root_maxbytes"


def mount(*words):
    subprocess.run(["mount", *words], check=True)


def keep_to_itself():
    mount("--make-rshared", "/")
    for place in COVERED:
        Path(place).mkdir(parents=True, exist_ok=True)
        mount("--types", "tmpfs", "none", place)
    for setting in (Path("/proc/sys", name) for name in KERNEL_SETTINGS.split()):
        (copy := Path("/run", setting.name)).write_text(setting.read_text())
        mount("--bind", copy, setting)


def start(command):
    with Path(f"{command[0]}.log").open("ab") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)


def main(folder):
    """A daemon that ends is started again, which also serves for those that came up before what they need."""
    os.chdir(folder)
    keep_to_itself()
    daemons = {daemon.pid: daemon for daemon in map(start, json.loads(Path("daemons.json").read_text()))}
    while True:
        if ended := daemons.pop(os.wait()[0], None):
            again = start(ended.args)
            daemons[again.pid] = again


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(sys.argv[1])
