"""Writes junit.xml, with a test case for each level, workflow, test and scenario, and for each node that did not run.

A case that failed is a JUnit failure, and a case that is broken is a JUnit error.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from comfy_test.model.finding import SCENARIOS, Finding
from comfy_test.model.result import LevelStatus, TestResult
from comfy_test.report.visible import visible

_ELEMENTS = {"failed": "failure", "broken": "error", "skipped": "skipped"}
_COUNTS = {"failures": "failed", "errors": "broken", "skipped": "skipped"}
_WORKFLOW_STATUSES: dict[str, LevelStatus] = {"pass": "passed", "fail": "failed", "skipped": "skipped"}


@dataclass(frozen=True)
class _Case:
    group: str
    name: str
    status: LevelStatus
    seconds: float
    reason: str | None
    findings: list[Finding]
    next_step: str | None = None
    mark: str = ""


def junit_xml(results: TestResult) -> str:
    """Return a lane's results as a JUnit XML document."""
    cases = list(_cases(results))
    totals = {name: sum(case.status == status for case in cases) for name, status in _COUNTS.items()}
    figures = {"tests": len(cases), **totals, "time": results.duration_seconds}
    root = ElementTree.Element("testsuites", _attributes(name="comfy-test", **figures))
    suite = _add(root, "testsuite", name=f"{results.pack} on {results.lane}", timestamp=results.timestamp, **figures)
    properties = _add(suite, "properties")
    facts = {
        "verdict": results.verdict,
        "caveat": results.caveat,
        "nodes": results.nodes if results.loaded else None,
        "commit": results.commit_hash,
        "comfyui_commit": results.comfyui_commit,
        "image": results.provenance.image,
    }
    for name, value in facts.items():
        if value:
            _add(properties, "property", name=name, value=value)
    for case in cases:
        _add_case(suite, case, results.lane)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _cases(results: TestResult) -> Iterator[_Case]:
    levels = {level.name: level for level in results.level_results}
    attempts = results.scenarios.attempts if results.scenarios else ()
    statuses = {level.status for level in levels.values()} | {attempt.status for attempt in attempts}
    outside = [found for found in results.findings if found.level not in (*levels, SCENARIOS)]
    # A run can fail or break outside any level, and a reader that only counts cases must still see that.
    if results.verdict == "failed" and ("failed" not in statuses or any(f.severity == "error" for f in outside)):
        yield _Case("run", "setup", "failed", 0, ", ".join(dict.fromkeys(f.code for f in outside)), outside)
    elif outside:
        yield _Case("run", "setup", "skipped" if results.verdict == "broken" else "passed", 0, None, outside)
    if results.reason and "broken" not in statuses:
        yield _Case("run", "run", "broken", 0, results.reason, [])
    for name, level in levels.items():
        findings = [found for found in results.findings if found.level == name]
        yield _Case("levels", name, level.status, level.seconds, level.reason, findings, level.next_step)
    for workflow in results.workflows:
        findings = [found for found in results.findings if found.workflow == workflow.name]
        status = _WORKFLOW_STATUSES[workflow.status]
        seconds, step = workflow.duration_seconds, workflow.next_step
        yield _Case("workflows", workflow.name, status, seconds, workflow.error, findings, step, workflow.mark)
    for test in results.tests:
        yield _Case("pytest", test.id, test.status, test.seconds, test.reason, [])
    for skip in results.skips:
        if skip.kind == "node":
            yield from (_Case("nodes", node, "skipped", 0, skip.reason, [], skip.next_step) for node in skip.names)
    if results.caveat and not results.loaded:
        yield _Case("nodes", "all", "skipped", 0, results.caveat, [], "Run the level `execution` or `exercise`.")
    for attempt in attempts:
        name = " / ".join(filter(None, [attempt.key, attempt.child]))
        yield _Case(SCENARIOS, name, attempt.status, attempt.seconds, attempt.reason, [])


def _add_case(suite: ElementTree.Element, case: _Case, lane: str) -> None:
    fault = next((found for found in case.findings if found.severity == "error" and found.file), None)
    place = {"file": fault.file, "line": fault.line} if fault else {}
    element = _add(suite, "testcase", classname=f"{lane}.{case.group}", name=case.name, time=case.seconds, **place)
    text = visible(_findings_text(case.findings))
    # The mark stays out of the case's name, by which CI systems follow a test from run to run.
    if case.mark:
        _add(_add(element, "properties"), "property", name="stand_ins", value=case.mark)
    if case.status != "passed":
        outcome = _add(element, _ELEMENTS[case.status], message=case.reason or case.status)
        if case.status == "failed":
            outcome.text = text or visible(case.reason or "")
        elif case.next_step:
            outcome.text = visible(f"Next: {case.next_step}")
    if output := [part for part in (case.mark and f"Run: {case.mark}", case.status != "failed" and text) if part]:
        _add(element, "system-out").text = "\n\n".join(output)


def _findings_text(findings: Iterable[Finding]) -> str:
    return "\n\n".join(
        "\n".join(filter(None, [f"{f.severity} {f.code} {f.place}".strip(), f.message, f.detail, f"Next: {f.hint}"]))
        for f in findings
    )


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, _attributes(**attributes))


def _attributes(**values: object) -> dict[str, str]:
    return {name: visible(str(value)) for name, value in values.items() if value is not None}
