"""The level `validation`, which has the real server validate each workflow without running it."""

from comfy_test.runner.session import Skipped
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    """Validate each workflow, and report why the server or the frontend refuses it."""
    if not context.session.job.workflows:
        raise Skipped("the pack has no workflow")
    judged = 0
    for workflow in context.session.workflows:
        prepared = context.preparer.prepared(workflow)
        context.session.report_all(prepared.evidence)
        context.session.events.log(f"{workflow.file}: {prepared.obstacle or 'valid'}")
        judged += prepared.judged
    context.preparer.report_lack_of_nodes()
    if not judged:
        raise Skipped("each workflow needs something that the lane lacks")
