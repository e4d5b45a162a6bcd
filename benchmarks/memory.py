"""The memory of the host's process and of the sidecar, while one long workflow is recorded."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.floor import docker
from benchmarks.product import COMMAND, ENVIRONMENT, SEVEN_LEVELS

_SAMPLE_SECONDS = 10
# Proportional sizes: Chromium's processes share much, and the video on its way to disk is no process's.
_SIDECARS_OWN = "cat /proc/[0-9]*/smaps_rollup 2>/dev/null | grep ^Pss_Anon"


def memory_of(pack: Path) -> dict[str, float]:
    """In MB."""
    sidecar, host = [], 0.0
    with tempfile.TemporaryDirectory() as logs:
        command = [*COMMAND, "docker", "run", str(pack), *SEVEN_LEVELS, "--logs", logs]
        with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as run:
            due = 0.0
            while run.poll() is None:
                with suppress(OSError, psutil.Error):
                    host = max(host, psutil.Process(run.pid).memory_info().rss / 1e6)
                if time.monotonic() > due:
                    due = time.monotonic() + _SAMPLE_SECONDS
                    sidecar += _sidecar_while_recording(Path(logs))
                time.sleep(0.02)
    if run.returncode or len(sidecar) < 5:
        sys.exit(f"The run ended with {run.returncode}, after {len(sidecar)} samples.")
    fifth = len(sidecar) // 5
    return {
        "host, peak": host,
        "sidecar, second fifth": statistics.median(sidecar[fifth : 2 * fifth]),
        "sidecar, last fifth": statistics.median(sidecar[-fifth:]),
    }


def _sidecar_while_recording(logs: Path) -> list[float]:
    for file in logs.glob("*/*/*/events.jsonl"):
        events = [json.loads(line)["event"] for line in file.read_bytes().split(b"\n")[:-1]]
        if {"node_started", "node_ended"} & {event["type"] for event in events} == {"node_started"}:
            with suppress(subprocess.CalledProcessError):
                name = docker("ps", "-q", f"--filter=label=comfy-test.run={events[0]['run_id']}", "-f=name=sidecar")
                rows = docker("exec", name, "sh", "-c", _SIDECARS_OWN).splitlines()
                return [sum(int(row.split()[1]) for row in rows) * 1024 / 1e6]
    return []
