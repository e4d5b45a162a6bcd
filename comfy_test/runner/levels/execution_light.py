"""The level `execution_light`, which posts each workflow to the API and records no video."""

from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.run import run_workflows
from comfy_test.runner.workflows.submit import ApiSubmitter


def run(context: LevelContext) -> None:
    """Run each workflow through the API, as a script would."""
    run_workflows(context, ApiSubmitter)
