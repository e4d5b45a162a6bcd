"""Opens the frontend with the pack's scripts in it, and loads and photographs each workflow."""

from __future__ import annotations

from collections.abc import Iterator

from comfy_test.errors import ServerError
from comfy_test.model.browser import Reloaded
from comfy_test.model.finding import Finding, finding, listed
from comfy_test.model.workflow import Workflow
from comfy_test.runner.levels import Bench
from comfy_test.runner.preparation import unreadable
from comfy_test.runner.script_urls import assumed_folders
from comfy_test.runner.session import Skipped
from comfy_test.runner.sidecar_client import PageFaultError


def run(bench: Bench) -> None:
    session, live = bench.session, bench.live
    if not session.job.workflows and not live.scripts.urls:
        raise Skipped("the pack has no workflow and no script")
    live.page()
    if web := next(filter(None, map(session.in_pack, live.pack.web.values())), None):
        from comfy_test.analysis.javascript import legacy_imports  # Loading the parser costs time.

        session.report_all(legacy_imports(session.source, web))
        session.report_all(assumed_folders(session, live.pack, web))
    for workflow in session.workflows:
        try:
            session.report_all(_capture(bench, workflow))
        except (PageFaultError, ServerError) as error:
            fault = live.explain(error, f"while {workflow.file} was loaded", workflow.name)
            session.report(fault)
            bench.preparer.give_up(workflow, fault)


def _capture(bench: Bench, workflow: Workflow) -> Iterator[Finding]:
    if workflow.problem:
        yield unreadable(workflow)
        return
    bench.session.events.step(f"Photographing {workflow.name}")
    loaded, page = bench.preparer.load(workflow), bench.live.page()
    if fault := bench.preparer.load_fault(workflow, loaded):
        yield fault
    page.photograph(workflow.name)
    # Only a script can make a value come back changed.
    if bench.live.scripts.urls and not (loaded.error or loaded.unbuilt):
        changed = page.sidecar.ask("/reload", None, Reloaded).changed
        for node in dict.fromkeys(value.node for value in changed if value.node in bench.live.nodes):
            values = listed(f"`{v.widget}` {v.before[:40]} -> {v.after[:40]}" for v in changed if v.node == node)
            message = f"After {workflow.file} is saved and loaded again, {node} has other values: {values}."
            hint = (
                "Look at what the pack's scripts do to its widgets on load. Older frontends restore values by position."
            )
            yield finding("error", "js-breaks-reload", message, hint, node=node, workflow=workflow.name)
    page.listen(workflow=workflow.name)
