"""Each workflow, queued in the browser and filmed."""

from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.run import run_workflows
from comfy_test.runner.workflows.submit import BrowserSubmitter


def run(context: LevelContext) -> None:
    run_workflows(context, BrowserSubmitter)
