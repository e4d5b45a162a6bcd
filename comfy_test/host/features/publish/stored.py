"""The stored formats of a site, from this version and from comfy-test 0.4. A newer format is refused."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from comfy_test.host.features.publish.vouching import shortfall_of
from comfy_test.model.event import PytestCase
from comfy_test.model.result import Nodes, Summary, TestResult, pytest_counts, stand_in_counts
from comfy_test.model.stored import refuse_later
from comfy_test.model.workflow import StandIns
from comfy_test.report.dashboard import SITE_SCHEMA
from comfy_test.report.dashboard_data import (
    HISTORY_SCHEMA,
    History,
    LaneHistory,
    LaneStatus,
    PublishedRun,
    WorkflowCell,
)

RESULTS = "results.json"
HISTORY = "history.json"
INDEX = "index.html"
BADGE = "badge.svg"
_RESULTS_SCHEMA: int = TestResult.model_fields["schema_version"].default
_SITE_MARK = re.compile(rb'<meta name="comfy-test-site" content="(\d+)">')
_MALFORMED = (OSError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def read_outcome(lane_folder: Path) -> LaneStatus | None:
    """Return a lane's status from its results.json, or None if that file is missing or malformed."""
    try:
        results = json.loads((lane_folder / RESULTS).read_bytes())
        refuse_later(_shown(lane_folder / RESULTS, 3), results.get("schema", 0), _RESULTS_SCHEMA)
        return _outcome(results, lane_folder)
    except _MALFORMED:
        return None


def read_history(branch_folder: Path) -> History:
    """Return a branch's published runs from history.json, or none if that file is missing or damaged."""
    try:
        history = json.loads((branch_folder / HISTORY).read_bytes())
        refuse_later(_shown(branch_folder / HISTORY, 2), history["schema"], HISTORY_SCHEMA)
        return History.model_validate(history)
    except _MALFORMED:
        return History()


def lane_history(lane_folder: Path) -> LaneHistory:
    """Return a lane's history, including the run in its folder, because a site of comfy-test 0.4 has no history."""
    outcome = read_outcome(lane_folder)
    history = read_history(lane_folder.parent).lanes.get(lane_folder.name, LaneHistory())
    return history.with_runs([outcome.run] if outcome else [])


def write_lane_history(lane_folder: Path, history: LaneHistory) -> None:
    """Store a lane's history in its branch's history.json."""
    lanes = read_history(lane_folder.parent).lanes | {lane_folder.name: history}
    document = History(lanes=dict(sorted(lanes.items())))
    (lane_folder.parent / HISTORY).write_bytes(f"{document.model_dump_json(indent=1)}\n".encode())


def check_site_format(site: Path) -> None:
    """Raise ConfigError if a newer version of comfy-test wrote the site in a newer format."""
    if (site / INDEX).is_file() and (mark := _SITE_MARK.search((site / INDEX).read_bytes())):
        refuse_later(f"The site's {INDEX}", int(mark[1]), SITE_SCHEMA)


def is_our_index(file: Path) -> bool:
    """Return whether comfy-test wrote this index page."""
    return bool(_SITE_MARK.search(file.read_bytes()))


def _shown(file: Path, parts: int) -> str:
    return "/".join(file.parts[-parts:])


def _outcome(results: dict[str, Any], lane_folder: Path) -> LaneStatus:
    # Gates read `success`, so only that key decides whether a run passed.
    verdict = "passed" if results["success"] is True else "broken" if results.get("verdict") == "broken" else "failed"
    names = ("timestamp", "duration_seconds", "commit_hash", "commit_time", "run_id", "run_url")
    given = {name: results.get(name) for name in names} | {"shortfall": shortfall_of(results, lane_folder)}
    provenance = results.get("provenance") or {}
    uncommitted, watched = bool(provenance.get("uncommitted_changes")), provenance.get("install_mode") == "watch"
    facts, caveat = [], None
    if "nodes" in results:  # comfy-test 0.4 did not record them.
        nodes, levels = Nodes.model_validate(results["nodes"]), provenance.get("levels") or ()
        caveat = nodes.caveat(levels) if verdict == "passed" else None
        facts += [str(nodes)] if nodes.registered or (verdict == "passed" and not caveat) else []
    run = PublishedRun.model_validate(
        {**given, "verdict": verdict, "uncommitted_changes": uncommitted, "watched": watched, "caveat": caveat}
    )
    if (summary := results.get("summary")) and summary.get("total") and verdict != "broken":
        facts.append(str(Summary.model_validate({"passed": 0, "failed": 0, "skipped": 0, **summary})))
        ran = (flow for flow in results.get("workflows") or () if flow.get("stand_ins") and flow["status"] != "skipped")
        facts += stand_in_counts([StandIns.model_validate(flow["stand_ins"]) for flow in ran])
    facts += pytest_counts([PytestCase.model_validate(test) for test in results.get("tests") or ()])
    facts += [f"ComfyUI {results['comfyui_version']}"] if results.get("comfyui_version") else []
    pack, causes = results.get("pack"), () if verdict == "passed" else _causes(results)
    workflows = {str(flow.get("name")): _cell(flow, lane_folder) for flow in results.get("workflows") or ()}
    return LaneStatus(run, str(pack) if pack else None, tuple(facts), causes, workflows)


def _cell(workflow: dict[str, Any], lane_folder: Path) -> WorkflowCell:
    status = {"pass": "passed", "fail": "failed"}.get(workflow.get("status", ""), "skipped")
    mark = StandIns.model_validate(workflow.get("stand_ins") or {}).label
    taken = {file.name for file in (lane_folder / "screenshots").glob("*.png")}
    names = (f"{workflow.get('name')}{suffix}.png" for suffix in ("_executed", ""))
    picture = next((f"screenshots/{name}" for name in names if name in taken), None)
    return WorkflowCell(status, str(workflow.get("error") or mark), picture)


def _causes(results: dict[str, Any]) -> tuple[str, ...]:
    causes = [found["message"] for found in results.get("findings") or () if found["severity"] == "error"]
    causes += [results.get("reason")]
    causes += [workflow.get("error") for workflow in results.get("workflows") or () if workflow["status"] == "fail"]
    if results.get("strict") and not any(causes):
        causes = ["Warnings are a failure under --strict."]
    return tuple(dict.fromkeys(str(cause) for cause in causes if cause))
