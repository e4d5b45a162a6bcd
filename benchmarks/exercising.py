"""Times a pack of 100 light nodes and no workflow against the example pack. Both get the default run.

Usage: scripts/benchmark-exercise [ROUNDS]
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.packs import with_workflows
from benchmarks.product import product


def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        example, light = with_workflows(Path(scratch), 3), Path(scratch, "ComfyUI-Light")
        light.mkdir()
        shutil.copy(Path(__file__).with_name("light_nodes.py"), light / "__init__.py")
        (light / "requirements.txt").touch()
        runs = [(product(example), product(light)) for _ in range(rounds)]
    tried = runs[0][1].results["exercised"]
    if len(tried) != 100 or any(node["obstacle"] or node["untried"] for node in tried):
        sys.exit("Not every node was exercised in full.")
    medians = []
    for name, times in zip(("The example", "100 nodes"), zip(*runs, strict=True), strict=True):
        seconds = sorted(run.seconds for run in times)
        medians.append(statistics.median(seconds))
        print(f"{name:12} {medians[-1]:5.1f} s  ({seconds[0]:.1f} to {seconds[-1]:.1f})")
    print(f"{sum(node['runs'] for node in tried):,} graphs in {medians[1] / medians[0]:.2f} times the example's run.")


main(int(sys.argv[1]) if sys.argv[1:] else 3)
