"""Code that is likely to go wrong on another machine. It never fails."""

from comfy_test.analysis.hazards import check_hazards
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    context.session.report_all(check_hazards(context.session.source))
