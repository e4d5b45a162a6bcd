"""Code that is likely to go wrong on another machine. It never fails."""

from comfy_test.analysis.hazards import check_hazards
from comfy_test.runner.levels import Bench


def run(bench: Bench) -> None:
    bench.session.report_all(check_hazards(bench.session.source))
