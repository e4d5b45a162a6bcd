"""Has the real server judge each workflow, without running it."""

from comfy_test.runner.levels import Bench
from comfy_test.runner.session import Skipped


def run(bench: Bench) -> None:
    if not bench.session.job.workflows:
        raise Skipped("the pack has no workflow")
    judged = 0
    for workflow in bench.session.workflows:
        prepared = bench.preparer.prepared(workflow)
        bench.session.report_all(prepared.findings)
        bench.session.events.log(f"{workflow.file}: {prepared.obstacle or 'valid'}")
        judged += prepared.judged
    if not judged:
        raise Skipped("each workflow needs something that the lane lacks")
