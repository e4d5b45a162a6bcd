"""Housekeeping. It never fails."""

from comfy_test.analysis.housekeeping import check_warnings
from comfy_test.runner.levels import Bench


def run(bench: Bench) -> None:
    bench.session.report_all(check_warnings(bench.session.source))
