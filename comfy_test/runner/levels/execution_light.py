"""Each workflow, posted to the API. No video."""

from comfy_test.runner.levels import Bench
from comfy_test.runner.ways import ByApi
from comfy_test.runner.workflow_run import run_workflows


def run(bench: Bench) -> None:
    run_workflows(bench, ByApi)
