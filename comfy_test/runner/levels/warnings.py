"""Housekeeping. It never fails."""

from comfy_test.analysis.housekeeping import check_warnings
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    context.session.report_all(check_warnings(context.session.source))
