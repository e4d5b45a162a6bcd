"""The level `static_capture`, which opens the frontend with the pack's scripts and screenshots each workflow."""

from __future__ import annotations

import re
from collections.abc import Iterator

from comfy_test.analysis.distributions import pack_key
from comfy_test.errors import ServerError
from comfy_test.model.browser import Reloaded
from comfy_test.model.finding import Finding, finding, listed
from comfy_test.model.workflow import Workflow
from comfy_test.runner.observations import PackLoaded
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Session, Skipped
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.prepare import unreadable

_ADDRESS = re.compile(r"""["'`(][./]*extensions/([\w.-]+)/""")


def run(context: LevelContext) -> None:
    """Load each workflow in the frontend, take its screenshot, and report script errors and values lost on reload."""
    session, runtime = context.session, context.runtime
    if not session.job.workflows and not runtime.scripts.urls:
        raise Skipped("the pack has no workflow and no script")
    runtime.page()
    if web := next(filter(None, map(session.in_pack, runtime.pack.web.values())), None):
        # The import is late because loading the parser is slow.
        from comfy_test.analysis.javascript import legacy_imports

        session.report_all(legacy_imports(session.source, web))
        session.report_all(assumed_folders(session, runtime.pack, web))
    for workflow in session.workflows:
        try:
            session.report_all(_capture(context, workflow))
        except (PageFaultError, ServerError) as error:
            fault = runtime.explain(error, f"while {workflow.file} was loaded", workflow.name)
            session.report(fault)
            context.preparer.give_up(workflow, fault)


def _capture(context: LevelContext, workflow: Workflow) -> Iterator[Finding]:
    if workflow.problem:
        yield unreadable(workflow)
        return
    context.session.events.step(f"Taking a screenshot of {workflow.name}")
    loaded, page = context.preparer.load(workflow), context.runtime.page()
    if fault := context.preparer.load_fault(workflow, loaded):
        yield fault
    page.screenshot(workflow.name)
    # Only a script can make a value come back changed.
    if context.runtime.scripts.urls and not (loaded.error or loaded.unbuilt):
        changed = page.sidecar.ask("/reload", None, Reloaded).changed
        for node in dict.fromkeys(value.node for value in changed if value.node in context.runtime.nodes):
            values = listed(f"`{v.widget}` {v.before[:40]} -> {v.after[:40]}" for v in changed if v.node == node)
            message = f"After {workflow.file} is saved and loaded again, {node} has different values: {values}."
            hint = (
                "Check what the pack's scripts do to its widgets on load. Older frontends restore values by position."
            )
            yield finding("error", "js-breaks-reload", message, hint, node=node, workflow=workflow.name)
    page.listen(workflow=workflow.name)


def assumed_folders(session: Session, pack: PackLoaded, web: str) -> Iterator[Finding]:
    """Yield a warning if a script's URL spells out the pack's folder name, which depends on the install route."""
    source, own = session.source, session.job.pack
    if own.folder not in pack.web or (published := source.project_name) is None:
        return
    in_registry = published.strip().lower()
    for path in source.files:
        if path.endswith((".js", ".css")) and (web == "." or path.startswith(f"{web}/")):
            text = source.text(path)
            for match in _ADDRESS.finditer(text):
                if match[1] != in_registry and pack_key(match[1]) in (pack_key(own.name), pack_key(published)):
                    message = f"{path} fetches from extensions/{match[1]}/, but the registry installs `{in_registry}`."
                    hint = "Registry users get a 404. Make the URL relative: `new URL('./file', import.meta.url)`."
                    line = text.count("\n", 0, match.start()) + 1
                    yield finding("warning", "folder-name-assumed", message, hint, file=path, line=line)
                    return
