"""The page of one run, with its lanes side by side."""

from __future__ import annotations

from collections.abc import Mapping

from comfy_test.model.finding import counted
from comfy_test.model.levels import LEVELS
from comfy_test.model.result import TestResult
from comfy_test.report.pages import page

GENERATOR = "comfy-test run page"
"""In the page's head, to tell it from another index.html."""


def run_page(lanes: Mapping[str, TestResult]) -> str:
    """`lanes` are by the name of their folder."""
    verdicts = [results.verdict for results in lanes.values()]
    levels = {lane: {level.name: level for level in results.level_results} for lane, results in lanes.items()}
    workflows = {lane: {flow.name: flow for flow in results.workflows} for lane, results in lanes.items()}
    names = dict.fromkeys(name for flows in workflows.values() for name in flows)
    failed = {flow.name for results in lanes.values() for flow in results.workflows if flow.status == "fail"}
    return page(
        "run.html",
        generator=GENERATOR,
        lanes=lanes,
        verdicts=verdicts,
        verdict=min(verdicts, key=("failed", "broken", "passed").index),
        levels=levels,
        level_names=[name for name in LEVELS if any(name in ran for ran in levels.values())],
        workflows=workflows,
        workflow_names=sorted(names, key=lambda name: name not in failed),
        counted=counted,
    )
