"""The level `javascript`, which applies static rules to the pack's scripts that the server serves."""

import json

from comfy_test.analysis.javascript import check_javascript
from comfy_test.model.event import Document
from comfy_test.runner.session import Skipped
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    """Apply the JavaScript rules to the pack's web folder, report the findings, and write javascript.json."""
    session, pack = context.session, context.runtime.pack
    report = check_javascript(
        session.source,
        pack_name=session.job.pack.name,
        namespaces=session.job.config.javascript.namespaces,
        node_ids=pack.nodes,
        web_dir=next(filter(None, map(session.in_pack, pack.web.values())), None),
    )
    session.events.emit(Document(name="javascript.json", text=json.dumps(report.document(), indent=2)))
    session.report_static(report.findings)
    if not report.files:
        raise Skipped("the pack has no script")
