"""Time and the host's memory for a run of a usual size, and for one ten times as large."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import packs
from benchmarks.product import COMMAND, ENVIRONMENT

_LINKS = """
class Link:
    RETURN_TYPES, FUNCTION = ("IMAGE",), "run"
    INPUT_TYPES = classmethod(lambda cls: {"required": {"image": ("IMAGE",)}})
    run = lambda self, image: (image,)

NODE_CLASS_MAPPINGS |= {f"Link{n}": type(f"Link{n}", (Link,), {}) for n in range(%d)}
"""


def _with_nodes(folder: Path, count: int) -> Path:
    """Of as many types, all in one workflow, in chains of 50."""
    pack = packs.with_workflows(folder, 0)
    packs.append(pack / "__init__.py", _LINKS % count)
    prompt = {"0": {"class_type": "EmptyImage", "inputs": {"width": 8, "height": 8, "batch_size": 1, "color": 0}}}
    for number in range(count):
        prompt[f"{number + 1}"] = {"class_type": f"Link{number}", "inputs": {"image": [f"{number % 50 and number}", 0]}}
        if number % 50 == 49:
            prompt[f"{count + number}"] = {"class_type": "PreviewImage", "inputs": {"images": [f"{number + 1}", 0]}}
    (pack / "workflows/large.json").write_text(json.dumps(prompt), "utf-8")
    return pack


def _with_log_lines(folder: Path, count: int) -> Path:
    pack = packs.with_workflows(folder, 1)
    (pack / "install.py").write_text(f"for n in range({count}): print('A line of the log, number', n)", "utf-8")
    return pack


_PARTS: dict[str, tuple[Callable[[Path, int], Path], int]] = {
    "nodes": (_with_nodes, 100),
    "workflows": (packs.with_workflows, 30),
    "lines": (_with_log_lines, 100_000),
}


def _cost(pack: Path) -> tuple[float, float]:
    """Seconds, and the peak of the host's process in MB."""
    command = [*COMMAND, "docker", "run", str(pack), "--logs", str(pack.parent / "logs"), "--limit=log-lines=2000000"]
    began, peak = time.monotonic(), 0
    with tempfile.TemporaryFile() as told, subprocess.Popen(command, env=ENVIRONMENT, stdout=told) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, psutil.Process(run.pid).memory_info().rss)
            time.sleep(0.05)
        if run.returncode:
            told.seek(0)
            sys.exit(told.read().decode()[-3000:])
    return time.monotonic() - began, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark-scale", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    for part in parser.parse_args().parts:
        make, usual = _PARTS[part]
        with tempfile.TemporaryDirectory() as folder:
            (seconds, memory), (more_seconds, more_memory) = (
                _cost(make(Path(folder, str(size)), size)) for size in (usual, 10 * usual)
            )
        print(f"{usual:,} {part}: {seconds:.1f} s, {memory:.0f} MB.", end=" ")
        print(f"Ten times as many: {more_seconds:.1f} s ({more_seconds / seconds:.1f} times),", end=" ")
        print(f"{more_memory:.0f} MB ({more_memory / memory:.1f} times).", flush=True)


if __name__ == "__main__":
    main()
