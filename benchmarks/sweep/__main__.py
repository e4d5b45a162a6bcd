"""Sweeps trivial Jobs against a real API server. The node and the runner are stand-ins; all of the host is real.

Usage, as root: scripts/benchmark-sweep [SIZE...]
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.sweep.node import playing_the_node

ROOT = Path(__file__).parents[2]
AT_A_TIME = 50


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    calls: int


def sweep(size: int, kubeconfig: str) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(size):
            (folder / f"pack-{number}").mkdir()
            (folder / f"pack-{number}/__init__.py").write_text("NODE_CLASS_MAPPINGS = {}\n", "ascii")
        (folder / "packs.txt").write_text("".join(f"pack-{number}\n" for number in range(size)), "ascii")
        command = [sys.executable, "-m", "benchmarks.sweep.host", str(folder / "calls"), "k8s", "run", "--json"]
        command += ["--packs-from", str(folder / "packs.txt"), "--logs", str(folder / "logs"), "--levels", "syntax"]
        command += ["--jobs", str(AT_A_TIME), "--kubeconfig", kubeconfig, "--registry", "registry.invalid"]
        alone = {"COMFY_TEST_INSTALL_VIDEO": "off", "DOCKER_HOST": f"unix://{folder}/none", "COMFY_TEST_POOL": ""}
        began = time.monotonic()
        with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
            process = subprocess.Popen(command, cwd=ROOT, env=os.environ | alone, stdout=out, stderr=err)
            _, status, used = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        if status or len(json.loads((folder / "out").read_bytes())) != size:
            sys.exit(f"The sweep of {size} did not pass:\n{(folder / 'err').read_text('utf-8')[-3000:]}")
        calls = int((folder / "calls").read_text("ascii"))
    return Cost(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, calls)


def main(sizes: list[int]) -> None:
    with subprocess.Popen([ROOT / "scripts/cluster", "--control-plane"], stdout=subprocess.PIPE, text=True) as cluster:
        try:
            assert cluster.stdout is not None
            kubeconfig = cluster.stdout.readline().strip().partition("=")[2] or sys.exit("There is no API server.")
            print(f"{'Jobs':>6} {'Time':>8} {'Host CPU':>9} {'Peak memory':>12} {'API calls':>10}")
            costs = []
            with playing_the_node(kubeconfig):
                for size in sizes:
                    costs.append(cost := sweep(size, kubeconfig))
                    times = f"{cost.seconds:6.0f} s {cost.cpu_seconds:7.0f} s"
                    print(f"{size:6} {times} {cost.peak_mb:9.0f} MB {cost.calls:10}", flush=True)
        finally:
            cluster.terminate()
    first, last = costs[0], costs[-1]
    print(
        f"{sizes[-1] / sizes[0]:g} times the Jobs: {last.seconds / first.seconds:.1f} times the time, "
        f"{last.calls / first.calls:.1f} times the calls, {last.peak_mb / first.peak_mb:.2f} times the memory."
    )


main([int(size) for size in sys.argv[1:]] or [200, 2000])
