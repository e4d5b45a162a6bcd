"""The level `coverage`, which checks that workflows use every node and every input value that the config lists."""

from comfy_test.analysis.coverage import coverage_findings, measure_coverage
from comfy_test.runner.session import Skipped
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    """Report the pack's nodes and declared input values that no workflow uses."""
    session = context.session
    registered = context.runtime.nodes if "server" in session.provided else None
    if registered == []:
        raise Skipped("the pack has scripts alone, and no node")
    coverage = measure_coverage(session.source, session.job.workflows, session.job.config.coverage.inputs, registered)
    session.events.log(f"{coverage.tested_count} of {coverage.registered_count} nodes are in a workflow")
    session.report_static(coverage_findings(coverage, session.job.config.ignore))
