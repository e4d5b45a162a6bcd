"""Times the simulated lane against the CPU lane, and checks that a pack which asks for no device has nothing repeated.

Usage: scripts/benchmark-simulated-gpu [ROUNDS]
"""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.packs import with_absent_models, with_workflows
from benchmarks.product import product


def execution_seconds(pack: Path, lane: str) -> dict[str, float]:
    run = product(pack, "--lane", lane, "--levels", "execution_light", films=False)
    return {each["name"]: each["duration_seconds"] for each in run.results["workflows"] if each["status"] == "pass"}


def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sampling, ratios = with_absent_models(Path(scratch, "models")), []
        for _ in range(rounds):
            cpu, simulated = (execution_seconds(sampling, lane) for lane in ("linux-cpu", "linux-simulated-gpu"))
            if cpu.keys() != simulated.keys():
                sys.exit(f"These passed on only one lane: {sorted(cpu.keys() ^ simulated.keys())}")
            totals = sum(cpu.values()), sum(simulated.values())
            ratios.append(totals[1] / totals[0])
            print(f"{len(cpu)} workflows: {totals[0]:.1f} s on the CPU, and {totals[1]:.1f} s on the simulated GPU")
        example = product(with_workflows(Path(scratch, "example"), 3))
    print(f"The simulated lane takes {statistics.median(ratios):.2f} times as long.")
    steps = [event for event in example.events if "simulated GPU" in str(event.get("text"))]
    print(f"A default run of the example pack has {len(steps)} steps on the simulated GPU.")


main(int(sys.argv[1]) if sys.argv[1:] else 3)
