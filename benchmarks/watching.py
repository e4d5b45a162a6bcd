"""From a saved file to the verdict of `--watch`, with that round's folder written."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.packs import append, write_workflow
from benchmarks.product import COMMAND, ENVIRONMENT, SEVEN_LEVELS


def watched(pack: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as logs:
        command = [*COMMAND, "docker", "run", str(pack), *SEVEN_LEVELS, "--watch", "--json", "--logs", logs]
        with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch:

            def verdict_after(save: Callable[[], None], workflows: int) -> float:
                assert watch.stdout is not None
                began = time.monotonic()
                save()
                [results] = json.loads(watch.stdout.readline())
                if not results["success"] or results["summary"]["passed"] != workflows:
                    sys.exit(f"--watch did not pass {workflows} workflows: {results['summary']}")
                return time.monotonic() - began

            size = 300 + time.monotonic_ns() % 1000 // 10  # Unlike the last round's.
            try:
                verdict_after(lambda: None, 3)
                return {
                    "workflow": verdict_after(lambda: write_workflow(pack, "w00", "swirl", size), 1),
                    "Python": verdict_after(lambda: append(pack / "swatches.py", "# Saved again.\n"), 3),
                }
            finally:
                watch.send_signal(signal.SIGINT)
