"""Each workflow, queued in the browser and filmed."""

from comfy_test.runner.levels import Bench
from comfy_test.runner.ways import InBrowser
from comfy_test.runner.workflow_run import run_workflows


def run(bench: Bench) -> None:
    run_workflows(bench, InBrowser)
