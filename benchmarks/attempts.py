"""Times a scenario's attempt that only opens ComfyUI, with this checkout and with another. They take turns.

Usage: python -m benchmarks.attempts SITE OTHER_CHECKOUT [ROUNDS]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

_TEST = """
import pytest

@pytest.mark.scenario(attempts=3)
def test_opens(site):
    assert site.open().evaluate("localStorage.earlier ?? window.earlier") is None
    site.page.evaluate("localStorage.earlier = window.earlier = 1")
"""


def attempts(checkout: Path, site: str, scratch: Path) -> list[float]:
    """The seconds of each attempt, which fails if it sees anything of an earlier one."""
    (scratch / "scenarios.toml").write_text('title = "Opening"', "utf-8")
    (scratch / "test_opens.py").write_text(_TEST, "utf-8")
    command = [sys.executable, "-m", "comfy_test", "scenario", "run", str(scratch), "--site", site, "--json"]
    variables = os.environ | {"PYTHONPATH": str(checkout), "COMFY_TEST_LOGS_DIR": str(scratch / "logs")}
    done = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, check=True)
    return [attempt["seconds"] for attempt in json.loads(done.stdout)[0]["attempts"]]


def main(site: str, other: str, rounds: str = "3") -> None:
    times: dict[Path, list[float]] = {Path(other).resolve(): [], Path(__file__).resolve().parents[1]: []}
    for checkout in [*times] * int(rounds):
        with tempfile.TemporaryDirectory() as scratch:
            times[checkout] += attempts(checkout, site, Path(scratch))
    before, now = map(statistics.median, times.values())
    print(f"An attempt takes {now:.1f} s here and {before:.1f} s in {other}: {now / before:.2f} times.")


main(*sys.argv[1:])
