"""Times the default run of packs of light nodes, with and without scripts and routes, against the floor.

Usage: scripts/benchmark-exercise [ROUNDS]
"""

import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.floor import floor
from benchmarks.packs import with_workflows
from benchmarks.product import product
from benchmarks.scripted_pack import light_pack


def main(rounds: int) -> None:
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        example = with_workflows(Path(scratch), 3)
        packs = {(n, scripted): light_pack(Path(scratch), n, scripted) for n in (20, 100) for scripted in (False, True)}
        provenance = product(example).results["provenance"]
        for _ in range(rounds):
            times["floor"].append(floor(example, provenance).seconds)
            for (nodes, scripted), pack in packs.items():
                run = product(pack)
                is_cut_short = any(
                    each["code"].startswith(("node-not", "routes-not")) for each in run.results["findings"]
                )
                if is_cut_short or len(run.results["nodes"]["ran"]) != nodes:
                    sys.exit("Not every node was exercised in full.")
                times[f"{nodes} nodes{' with scripts and routes' if scripted else ''}"].append(run.seconds)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    for name, median in medians.items():
        print(f"{name:36} {median:5.1f} s  {median / medians['floor']:.2f} floors")
    for nodes in (20, 100):
        more = medians[f"{nodes} nodes with scripts and routes"] - medians[f"{nodes} nodes"]
        print(f"Scripts and routes add {more / medians['floor']:.2f} floors to {nodes} nodes.")


main(int(sys.argv[1]) if sys.argv[1:] else 3)
