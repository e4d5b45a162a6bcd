"""`comfy-test docker run`, as a user starts it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

COMMAND = [str(Path(sys.executable).with_name("comfy-test"))]
# An installed tool has its bytecode, whatever this shell says.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
SEVEN_LEVELS = ("--levels", "syntax,install,registration,instantiation,static_capture,validation,execution")
"""The default levels but for `exercise`, which neither the floor nor comfy-test 0.4.15 has."""


class Product(NamedTuple):
    seconds: float
    """From the command's start to its exit, so with the report, the videos and the removal of its containers."""
    results: dict[str, Any]
    events: list[dict[str, Any]]
    server_log: str


def product(
    pack: Path, *flags: str, films: bool = True, may_fail: bool = False, checkout: Path | None = None, **variables: str
) -> Product:
    """`checkout` is another commit of comfy-test to run in place of this one."""
    environment = ENVIRONMENT | variables | ({"PYTHONPATH": str(checkout)} if checkout else {})
    with tempfile.TemporaryDirectory() as logs:
        command = [*COMMAND, "docker", "run", str(pack), "--json", "--logs", logs, *flags]
        began = time.monotonic()
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - began
        if done.returncode > may_fail:
            sys.exit(done.stderr)
        [results] = json.loads(done.stdout)
        folder = Path(results["dir"])
        if films and len(list(folder.glob("videos/*/driver.mp4"))) != len(list(pack.glob("workflows/*"))) + 1:
            sys.exit(f"The run did not film the install and each workflow:\n{done.stderr}")
        events = [json.loads(line) for line in (folder / "events.jsonl").read_bytes().splitlines()]
        return Product(seconds, results, events, (folder / "server.log").read_text("utf-8"))
