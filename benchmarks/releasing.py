"""Times the levels `upgrade` and `registry` against the floor, on the example pack with an earlier release.

Usage: python -m benchmarks.releasing [ROUNDS]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.floor import floor
from benchmarks.packs import with_workflows
from benchmarks.product import SEVEN_LEVELS, product
from comfy_test.host.io.git import Git
from comfy_test.host.pack.checkout import open_local
from comfy_test.host.plan.release import ReleaseChecks
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import Sources
from comfy_test.model.levels import SELF_ADDING_LEVELS


def released(folder: Path) -> Path:
    """Its script has changed since the tag, so that every node and workflow goes through both frontends."""
    pack = with_workflows(folder, 3)
    for command in ("init", "add .", "commit -m first", "tag v1.0.0"):
        git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        subprocess.run([*git, *command.split()], cwd=pack, check=True, capture_output=True)
    with (pack / "web/swatches.js").open("a", encoding="utf-8") as script:
        script.write("// changed\n")
    return pack


def on_the_host(pack: Path) -> dict[str, float]:
    """The plan's share, which comes before a run's first event. A pack that no level applies to pays only the first."""
    checks, began = ReleaseChecks(Request(pack=str(pack)), open_local(pack), Git(Sources())), time.monotonic()
    assert [name for name in SELF_ADDING_LEVELS if checks.applies(name)] == ["registry", "upgrade"]
    decided = time.monotonic()
    assert not checks.registry.violations
    return {"deciding": decided - began, "registry": time.monotonic() - decided}


def main(rounds: int) -> None:
    ratios = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        pack = released(Path(scratch))
        for _ in range(rounds):
            run = product(pack, SEVEN_LEVELS[0], f"{SEVEN_LEVELS[1]},registry,upgrade", films=False)
            bare, host = floor(pack, run.results["provenance"]).seconds, on_the_host(pack)
            levels = {level["name"]: level["seconds"] for level in run.results["level_results"]}
            ratios["upgrade"].append(levels["upgrade"] / bare)
            ratios["registry"].append((levels["registry"] + host["registry"]) / bare)
            ratios["deciding which apply"].append(host["deciding"] / bare)
    for name, each in ratios.items():
        print(f"{name:22} {statistics.median(each):6.3f} floors  ({min(each):.3f} to {max(each):.3f})")


main(int(sys.argv[1]) if sys.argv[1:] else 3)
