"""The level `execution`, which queues each workflow in the browser and records a video of it."""

from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.run import run_workflows
from comfy_test.runner.workflows.submit import BrowserSubmitter


def run(context: LevelContext) -> None:
    """Run each workflow through the frontend, as a user would."""
    run_workflows(context, BrowserSubmitter)
