"""Runs the example again and again, every other time with all cores kept busy, and counts the different outcomes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.packs import EXAMPLE
from benchmarks.product import COMMAND, ENVIRONMENT


@contextmanager
def _cores_busy(cores: int) -> Iterator[None]:
    with ExitStack() as held:
        for _ in range(cores):
            held.callback(held.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        yield


def _outcome(logs: str) -> str:
    command = [*COMMAND, "docker", "run", str(EXAMPLE), "--json", "--logs", logs]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=False)
    [results] = json.loads(done.stdout)
    outcome = {
        "verdict": [done.returncode, results["verdict"], results["reason"]],
        "levels": {level["name"]: level["status"] for level in results["level_results"]},
        "findings": sorted(found["code"] for found in results["findings"]),
        "workflows": {w["name"]: [w["status"], *(o["sha256"][:8] for o in w["outputs"])] for w in results["workflows"]},
    }
    return json.dumps(outcome)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark-steadiness", description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=50)
    outcomes: Counter[str] = Counter()
    for number in range(parser.parse_args().runs):
        with tempfile.TemporaryDirectory() as logs, _cores_busy((os.cpu_count() or 1) * (number % 2)):
            outcomes[_outcome(logs)] += 1
        print(f"After {number + 1} runs: {list(outcomes.values())}", file=sys.stderr)
    for outcome, count in outcomes.most_common():
        print(f"{count:3}  {outcome}")
    sys.exit(len(outcomes) != 1)


if __name__ == "__main__":
    main()
