"""Times comfy-test against the floor, comfy-test 0.4.15 and another commit. They take turns, after a warm-up."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks import packs
from benchmarks.floor import floor
from benchmarks.memory import memory_of
from benchmarks.new_commit import lane_image
from benchmarks.old_tool import OldTool
from benchmarks.other_commit import first_runs, real_packs
from benchmarks.product import COMMAND, ENVIRONMENT, SEVEN_LEVELS, Product, product
from benchmarks.watching import watched

PARTS = ("3", "30", "heavy", "failure", "stand-ins", "watch", "image", "overhead", "help", "memory")
_AGAINST_A_COMMIT = ("first-run", "real-packs")
"""The parts that need --other and --packs. They take one round."""
_RATIOS = [
    *((f"{pack}: 0.4.15", f"{pack}: comfy-test") for pack in ("3", "30", "heavy")),
    *((f"{pack}: comfy-test", f"{pack}: floor") for pack in ("3", "30", "heavy")),
    ("3: comfy-test with exercise", "3: floor"),
    ("heavy: comfy-test --dependency-layer", "heavy: floor"),
    ("30: each of the last 10 workflows", "30: each of the first 10 workflows"),
    ("failure: what it adds", "3: floor"),
    ("stand-ins: the median workflow", "3: floor"),
    ("watch: changed workflow", "3: floor"),
    ("watch: changed Python", "3: floor"),
    ("image: a new commit", "3: floor"),
    ("overhead: recorded and probed", "overhead: floor"),
    ("help: comfy-test", "help: empty app"),
    ("memory: sidecar, last fifth", "memory: sidecar, second fifth"),
    *((f"{part}: comfy-test", f"{part}: the other commit") for part in _AGAINST_A_COMMIT),
    ("real-packs: the mean pack", "3: floor"),
]


class Benchmark:
    def __init__(self, folder: Path, minutes: float) -> None:
        self._folder, self._minutes = folder, minutes
        self._packs = {
            "3": packs.with_workflows(folder / "3", 3),
            "30": packs.with_workflows(folder / "30", 30),
            "heavy": packs.with_heavy_requirements(folder / "heavy"),
            "failure": packs.with_a_failing_workflow(folder / "failure"),
            "stand-ins": packs.with_absent_models(folder / "stand-ins"),
            "watch": packs.with_workflows(folder / "watch", 3),
            "overhead": packs.with_one_long_node(folder / "overhead", "Convolve", 30),
        }
        self._provenance: dict[str, Any] = {}
        self.figures: dict[str, list[float]] = defaultdict(list)

    def warm_up(self, parts: Collection[str], with_old: bool, other: Path | None) -> None:
        """Builds the images that are missing, and fills each tool's caches and the disk's."""
        if "real-packs" in parts:
            product(self._packs["3"], *SEVEN_LEVELS, checkout=other)
        self._provenance = product(self._packs["3"]).results["provenance"]
        if "heavy" in parts:
            product(self._packs["heavy"], "--levels", "install", films=False)
            product(self._packs["heavy"], "--levels", "install", "--dependency-layer", films=False)
        if with_old and {"3", "30", "heavy"} & set(parts):
            self._old_tool.warm_up(self._packs["heavy" if "heavy" in parts else "3"])

    def measure(self, part: str, with_old: bool) -> None:
        if part == "watch":
            found = {f"changed {what}": seconds for what, seconds in watched(self._packs[part]).items()}
        elif part == "failure":
            passing, failing = (product(self._packs[each], *SEVEN_LEVELS, may_fail=True) for each in ("3", part))
            assert failing.results["summary"]["failed"] == 1
            found = {"what it adds": _execution_seconds(failing) - _execution_seconds(passing)}
        elif part == "stand-ins":
            found = _stand_ins(product(self._packs[part], *SEVEN_LEVELS, films=False))
        elif part == "image":
            found = {"a new commit": lane_image(self._provenance)}
        elif part == "overhead":
            bare, run = floor(self._packs[part], self._provenance), product(self._packs[part], *SEVEN_LEVELS)
            found = {"floor": _executed_in(bare.server_log), "recorded and probed": _executed_in(run.server_log)}
        elif part == "help":
            found = _help()
        elif part == "memory":
            found = memory_of(packs.with_one_long_node(self._folder / part, "Idle", round(self._minutes * 300)))
        else:
            found = self._runs(part, with_old)
        self.record(part, found)

    def record(self, part: str, found: dict[str, float]) -> None:
        for name, figure in found.items():
            print(f"{part}: {name}: {figure:.3g}", file=sys.stderr)
            self.figures[f"{part}: {name}"].append(figure)

    def _runs(self, part: str, with_old: bool) -> dict[str, float]:
        pack, layered = self._packs[part], "--dependency-layer"
        found = {"floor": floor(pack, self._provenance).seconds}
        found["comfy-test"] = (run := product(pack, *SEVEN_LEVELS)).seconds
        if part == "3":
            found["comfy-test with exercise"] = product(pack).seconds
        if part == "heavy":
            found[f"comfy-test {layered}"] = product(pack, *SEVEN_LEVELS, layered).seconds
        if part == "30":
            costs = _cost_of_each_workflow(run)
            found["each of the first 10 workflows"] = statistics.median(costs[:10])
            found["each of the last 10 workflows"] = statistics.median(costs[-10:])
        return found | ({"0.4.15": self._old_tool.run(pack)} if with_old else {})

    @cached_property
    def _old_tool(self) -> OldTool:
        return OldTool(self._folder / "old", self._provenance)


def _cost_of_each_workflow(run: Product) -> list[float]:
    """From the step that takes its screenshot or runs it, to the next step or the level's end."""
    costs: dict[str, float] = defaultdict(float)
    marks = [entry for entry in run.events if entry["event"]["type"] in ("step", "level_ended")]
    for mark, following in pairwise(marks):
        if named := re.fullmatch(r"(?:Taking a screenshot of|Running) (\w+)", mark["event"].get("text", "")):
            costs[named[1]] += following["t"] - mark["t"]
    return list(costs.values())


def _execution_seconds(run: Product) -> float:
    return float(next(each["seconds"] for each in run.results["level_results"] if each["name"] == "execution"))


def _stand_ins(run: Product) -> dict[str, float]:
    """A workflow's cost has its screenshot and its video. A family that this ComfyUI lacks is left out."""
    costs = _cost_of_each_workflow(run)
    passed = [
        (cost, each) for cost, each in zip(costs, run.results["workflows"], strict=True) if each["status"] == "pass"
    ]
    return {
        "families that ran": len(passed),
        "the median workflow": statistics.median(cost for cost, _ in passed),
        "the peak of memory": max(each["resources"]["ram"]["peak"] for _, each in passed) * 2**30 / 1e6,
    }


def _executed_in(server_log: str) -> float:
    """By ComfyUI's own clock."""
    return float(re.findall(r"Prompt executed in ([\d.]+) seconds", server_log)[0])


def _help() -> dict[str, float]:
    commands = {"empty app": [sys.executable, str(Path(__file__).with_name("empty_app.py"))], "comfy-test": COMMAND}
    times = defaultdict(list)
    for _ in range(15):
        for name, command in commands.items():
            began = time.monotonic()
            subprocess.run([*command, "--help"], env=ENVIRONMENT, check=True, capture_output=True)
            times[name].append(time.monotonic() - began)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def _print(figures: dict[str, list[float]]) -> None:
    medians = {name: statistics.median(values) for name, values in figures.items()}
    print(f"{os.cpu_count()} cores. Seconds, but for memory, which is in MB.")
    print(f"{'':44} {'median':>7} {'least':>7} {'most':>7} {'rounds':>7}")
    for name, values in figures.items():
        print(f"{name:44} {medians[name]:7.4g} {min(values):7.4g} {max(values):7.4g} {len(values):7}")
    for above, below in _RATIOS:
        if {above, below} <= medians.keys():
            print(f"{medians[above] / medians[below]:6.2f}  {above}  /  {below}")


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("rounds", nargs="?", type=int, default=5)
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=(*PARTS, *_AGAINST_A_COMMIT),
        default=PARTS,
        help="3, 30 and heavy are the packs. first-run and real-packs run only if they are named.",
    )
    parser.add_argument("--other", type=Path, metavar="CHECKOUT", help="The commit for first-run and real-packs.")
    parser.add_argument("--packs", type=Path, nargs="+", help="The real packs. first-run takes the first of them.")
    parser.add_argument("--slow-rounds", type=int, metavar="N", help="For 30, heavy and image.")
    parser.add_argument("--old-rounds", type=int, metavar="N", help="For 0.4.15; with 0 it is not installed.")
    parser.add_argument("--minutes", type=float, default=10, help="The length of the one recording for memory.")
    asked = parser.parse_args()
    if set(asked.parts) & set(_AGAINST_A_COMMIT):
        if not (asked.other and (asked.other / "comfy_test").is_dir() and asked.packs):
            parser.error("first-run and real-packs need --packs, and a checkout of comfy-test as --other.")
        if absent := [pack for pack in asked.packs if not pack.is_dir()]:
            parser.error(f"{absent[0]} is not a folder.")
        asked.other, asked.packs = asked.other.resolve(), [pack.resolve() for pack in asked.packs]
    most = dict.fromkeys(("30", "heavy", "image"), asked.slow_rounds)
    timed = [part for part in asked.parts if part not in ("memory", *_AGAINST_A_COMMIT)]
    with tempfile.TemporaryDirectory(prefix="comfy-test-benchmark-") as folder:
        benchmark = Benchmark(Path(folder), asked.minutes)
        try:
            if "first-run" in asked.parts:
                benchmark.record("first-run", first_runs(asked.other, asked.packs[0]))
            benchmark.warm_up(asked.parts, with_old=asked.old_rounds != 0, other=asked.other)
            for number in range(asked.rounds):
                for part in (part for part in timed if number < (most.get(part) or asked.rounds)):
                    benchmark.measure(part, with_old=asked.old_rounds is None or number < asked.old_rounds)
            if "real-packs" in asked.parts:
                benchmark.record("real-packs", real_packs(asked.other, asked.packs))
            if "memory" in asked.parts:
                benchmark.measure("memory", with_old=False)
        finally:
            _print(benchmark.figures)


if __name__ == "__main__":
    main()
