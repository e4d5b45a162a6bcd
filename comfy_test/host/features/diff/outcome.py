"""The differences between the outcomes of two runs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Literal

from comfy_test.host.features.diff.model import Change, FindingChange, OutcomeChanges, Timing, changes, flat
from comfy_test.host.features.diff.run import Run
from comfy_test.host.plan import requirements
from comfy_test.model.finding import SETUP, Finding
from comfy_test.model.result import TestResult

SEVERITY_RANK = {None: 0, "note": 1, "warning": 2, "error": 3}
TIME_FACTOR, TIME_SECONDS = 2, 5
"""A duration counts as changed only if it passes both limits. A busy machine causes smaller changes."""

_NUMBER = re.compile(r"\b(0x[0-9a-f]+|\d+(\.\d+)*)")


def outcome_between(a: Run, b: Run) -> OutcomeChanges:
    """Return the changes in findings, statuses, outputs and times from run A to run B."""
    outputs = tuple(_outputs(a, b))
    if a.results and b.results:
        return OutcomeChanges(
            findings=tuple(sorted(_findings(a, b), key=lambda c: (-SEVERITY_RANK[c.after], -SEVERITY_RANK[c.before]))),
            levels=tuple(changes(a.levels, b.levels)),
            workflows=tuple(changes(a.workflows, b.workflows)),
            outputs=outputs,
            times=tuple(_times(a.results, b.results, a.lock.unlike_workflows(b.lock))),
        )
    # A run that passed had no errors, whatever else its results would say.
    errors = (found for found in b.findings if found.severity == "error" and a.lock.verdict == "passed")
    return OutcomeChanges(findings=tuple(map(_new, errors)), outputs=outputs)


def _findings(a: Run, b: Run) -> Iterator[FindingChange]:
    """Yield the findings that are new, are gone, or have another severity.

    A finding stays the same when its line moves, or the numbers in its message change.
    """
    old, new = list(a.findings), list(b.findings)
    # Another version of comfy-test may word the same finding differently.
    reworded = () if a.lock.tool_version == b.lock.tool_version else (_by_place,)
    for key in (_with_severity, _exactly, _roughly, *reworded):
        pairs, old, new = _paired(old, new, key)
        for then, now in pairs:
            if then.severity != now.severity:
                yield FindingChange(change="severity", before=then.severity, after=now.severity, finding=now)
    yield from map(_new, new)
    for found in old:
        if _looked_for(found, a, b):
            yield FindingChange(change="gone", before=found.severity, after=None, finding=found)


def _new(found: Finding) -> FindingChange:
    return FindingChange(change="new", before=None, after=found.severity, finding=found)


def _with_severity(found: Finding) -> Hashable:
    return _exactly(found), found.severity


def _exactly(found: Finding) -> Hashable:
    return _roughly(found), found.message


def _roughly(found: Finding) -> Hashable:
    return _by_place(found), _NUMBER.sub("#", found.message)


def _by_place(found: Finding) -> Hashable:
    return found.code, found.file, found.node, found.workflow


def _paired(
    old: list[Finding], new: list[Finding], key: Callable[[Finding], Hashable]
) -> tuple[list[tuple[Finding, Finding]], list[Finding], list[Finding]]:
    """Pair the findings that have the same key. Return the pairs, and the rest of each list."""
    waiting: dict[Hashable, list[Finding]] = defaultdict(list)
    for found in old:
        waiting[key(found)].append(found)
    pairs, left = [], []
    for found in new:
        if same := waiting[key(found)]:
            pairs.append((same.pop(0), found))
        else:
            left.append(found)
    return pairs, [found for same in waiting.values() for found in same], left


def _looked_for(found: Finding, a: Run, b: Run) -> bool:
    """Return whether run B made the check behind a finding of run A. If not, the finding is not gone."""
    if found.level == SETUP:
        return b.lock.settings is not None or b.lock.verdict != "broken"
    if found.level == requirements.LEVEL:
        return not (b.results and b.results.reason)
    workflow = found.workflow or ""
    passed_over = b.workflows.get(workflow) == "skipped" and a.workflows.get(workflow) != "skipped"
    passed_over |= workflow in b.lock.stand_ins and workflow not in a.lock.stand_ins
    return b.finished(found.level) and not (passed_over and found.level.startswith("execution"))


def _outputs(a: Run, b: Run) -> Iterator[Change]:
    for name in sorted({*a.lock.outputs, *b.lock.outputs} - {*a.lock.unlike_workflows(b.lock)}):
        whole = all(run.workflows.get(name) == "pass" for run in (a, b)) or all(
            run.lock.verdict == "passed" and name in run.lock.outputs for run in (a, b)
        )
        yield from changes(flat(a.lock.outputs, {name}), flat(b.lock.outputs, {name}), shared_only=not whole)


def _times(a: TestResult, b: TestResult, unlike: Collection[str]) -> Iterator[Timing]:
    """Yield the changed durations of what passed in both runs. The time until a failure means nothing.

    Nor does the time of an `unlike` workflow, which had other stand-ins in one run.
    """
    old, new = _seconds(a), _seconds(b)
    for (kind, name), before in old.items():
        after = new.get((kind, name), before)
        low, high = sorted((before, after))
        if high - low >= TIME_SECONDS and high >= low * TIME_FACTOR and not (kind == "workflow" and name in unlike):
            yield Timing(kind=kind, name=name, before=before, after=after)


def _seconds(results: TestResult) -> dict[tuple[Literal["level", "workflow"], str], float]:
    return {
        **{("level", level.name): level.seconds for level in results.level_results if level.status == "passed"},
        **{("workflow", w.name): w.duration_seconds for w in results.workflows if w.status == "pass"},
    }
