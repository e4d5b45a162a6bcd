"""The level `hazards`, which warns of code that is likely to fail on another machine. It reports no errors."""

from comfy_test.analysis.hazards import check_hazards
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    """Report the findings of the hazard rules for the pack's source."""
    context.session.report_static(check_hazards(context.session.source))
