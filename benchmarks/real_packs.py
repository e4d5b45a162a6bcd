"""Times the default run of real packs with this checkout and with another, and compares what they find.

Usage: python -m benchmarks.real_packs OTHER_CHECKOUT PACK...
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.floor import floor
from benchmarks.packs import with_workflows
from benchmarks.product import SEVEN_LEVELS, Product, product


def described(run: Product) -> str:
    found = sum(each["severity"] != "note" for each in run.results["findings"])
    return f"{run.seconds:4.0f} s, {len(run.results['nodes']['ran']):3} nodes ran, {found:2} errors and warnings"


def main(other: Path, packs: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        example = with_workflows(Path(scratch), 3)
        product(example, *SEVEN_LEVELS, checkout=other)  # Each checkout's self-check must not be timed.
        bare = floor(example, product(example, *SEVEN_LEVELS).results["provenance"]).seconds
    ours = theirs = 0.0
    for pack in packs:
        before, after = (product(pack, films=False, may_fail=True, checkout=each) for each in (other, None))
        ours, theirs = ours + after.seconds, theirs + before.seconds
        print(f"{pack.name:32} other: {described(before)} | this: {described(after)}", flush=True)
    print(f"{ours / theirs:.2f} of the other checkout's time, and {ours / len(packs) / bare:.1f} floors for each pack.")


main(Path(sys.argv[1]).resolve(), [Path(each) for each in sys.argv[2:]])
