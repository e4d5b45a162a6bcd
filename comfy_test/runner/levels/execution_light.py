"""Each workflow, posted to the API. No video."""

from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.run import run_workflows
from comfy_test.runner.workflows.submit import ApiSubmitter


def run(context: LevelContext) -> None:
    run_workflows(context, ApiSubmitter)
