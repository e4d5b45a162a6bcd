"""The level `warnings`, which finds likely mistakes in the pack's folder. It reports no errors."""

from comfy_test.analysis.housekeeping import check_warnings
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    """Report model weights in the pack, and paths that exist on only one machine."""
    context.session.report_static(check_warnings(context.session.source))
