"""Default runs of real packs with this checkout and with another: on an empty engine, and with the images built."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from benchmarks.floor import docker
from benchmarks.product import COMMAND, Product, product


def first_runs(other: Path, pack: Path) -> dict[str, float]:
    """Times a run of the pack by each checkout, with no image and no cache.

    This checkout goes first, so that it gains nothing from what a package mirror has cached for the other.
    """
    if _our_images():
        sys.exit("A first run needs an engine with none of comfy-test's images: run `comfy-test docker prune --all`.")
    found = {}
    for name, checkout in (("comfy-test", None), ("the other commit", other)):
        subprocess.run([*COMMAND, "docker", "prune", "--all"], check=True, capture_output=True)
        if left := _our_images():
            sys.exit(f"These images can't be removed:\n{left}")
        with tempfile.TemporaryDirectory() as cache:
            run = _default_run(pack, checkout, COMFY_TEST_CACHE_DIR=cache)
        print(f"The first run of {name}: {_outcome(run)}{_profile(run)}", file=sys.stderr)
        found[name] = run.seconds
    return found


def real_packs(other: Path, packs: Sequence[Path]) -> dict[str, float]:
    """Times each pack's default run by both checkouts, whose images must be built and have passed the self-check."""
    ours = theirs = 0.0
    for pack in packs:
        before, after = _default_run(pack, other), _default_run(pack, None)
        ours, theirs = ours + after.seconds, theirs + before.seconds
        print(f"{pack.name:32} other: {_outcome(before)} | this: {_outcome(after)}", file=sys.stderr)
    return {"comfy-test": ours, "the other commit": theirs, "the mean pack": ours / len(packs)}


def _default_run(pack: Path, checkout: Path | None, **variables: str) -> Product:
    """Runs a copy of the pack, because a download cache belongs to the pack's folder and would help the second run."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(pack, Path(scratch, pack.name), symlinks=True)
        return product(copy, films=False, may_fail=True, checkout=checkout, **variables)


def _our_images() -> str:
    return docker("images", "--quiet", "--filter=label=comfy-test.managed=true")


def _outcome(run: Product) -> str:
    found = sum(each["severity"] != "note" for each in run.results["findings"])
    return f"{run.seconds:4.0f} s, {len(run.results['nodes']['ran']):3} nodes ran, {found:2} errors and warnings"


def _profile(run: Product) -> str:
    """Lists the seconds of each step up to the lane's start. The last line has the seconds of the rest of the run."""
    marks = []
    for entry in (each for each in run.events if each["event"]["type"] == "step"):
        marks.append((entry["event"]["text"], entry["t"]))
        if entry["event"]["text"] == "Starting the lane":
            break
    spans = [(text, end - start) for (text, start), (_, end) in pairwise([*marks, ("", run.seconds)])]
    return "".join(f"\n{seconds:6.0f} s  {text}" for text, seconds in spans if seconds >= 1)
