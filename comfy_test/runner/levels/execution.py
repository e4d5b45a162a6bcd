"""The level `execution`, which queues each workflow in the browser and records a video of it."""

from collections.abc import Sequence
from functools import partial

from comfy_test.model.browser import Queue
from comfy_test.model.workflow import Workflow
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.page import Page
from comfy_test.runner.server.page_control import without_scripts
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.run import run_workflows
from comfy_test.runner.workflows.stand_ins.offer import offered
from comfy_test.runner.workflows.submit import BrowserSubmitter


def run(context: LevelContext) -> None:
    """Run each workflow through the frontend, as a user would."""
    run_workflows(context, BrowserSubmitter)
    session, scripts = context.session, context.runtime.scripts
    # The control runs workflows again, so it is not for one that failed, nor for a user's own server.
    sound = {each.name for each in session.workflows} - {f.workflow for f in session.reported if f.severity == "error"}
    suspects = [
        each for cause, each in scripts.unowned.items() if cause not in scripts.settled and each.workflow in sound
    ]
    scripts.unowned.clear()
    if not session.job.attached:
        again = [workflow for workflow in session.workflows if workflow.name in {each.workflow for each in suspects}]
        session.report_all(without_scripts(context.runtime, suspects, partial(_run_each, context, again)))


def _run_each(context: LevelContext, workflows: Sequence[Workflow], page: Page) -> list[Evidence]:
    api, seconds = context.runtime.server().api, context.session.job.limits.workflow_seconds
    for workflow in workflows:
        prepared = context.preparer.prepared(workflow)
        context.preparer.load(workflow)
        with offered(context.runtime, prepared.offer):
            page.sidecar.fetch("/queue", Queue(prompt=prepared.part and prepared.prompt))
            if not wait_until(lambda: not any(api.get_queue().values()), seconds, 0.2):
                api.interrupt()
        page.sidecar.fetch("/screenshot")  # The page has shown the results once it has settled for this.
    return []
