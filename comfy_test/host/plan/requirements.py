"""The config's `min_nodes_run` and `must_run`, which turn skips into failures.

A requirement fails only a run that could have met it. In any other run that does not meet it, a note says so.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from comfy_test.analysis.source import PackSource
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.pack.workflows import Filters, files_that_must_run
from comfy_test.host.plan.levels import EXECUTION
from comfy_test.host.request import Request
from comfy_test.model.config import WorkflowConfig
from comfy_test.model.finding import Finding, counted, finding, listed
from comfy_test.model.job import Job
from comfy_test.model.result import TestResult
from comfy_test.model.workflow import Workflow

LEVEL = "requirements"
"""The `level` of these findings, which are made after the last level."""


@dataclass(frozen=True)
class Requirements:
    """What must run in one lane."""

    min_nodes: int | str | None = None
    """A count, or a percentage such as `80%`."""
    fewer_nodes: str | None = None
    """Why this run may reach fewer nodes than the config alone would."""
    workflows: tuple[str, ...] = ()
    """The names of the workflows that must run."""

    def __bool__(self) -> bool:
        return bool(self.min_nodes or self.workflows)

    def findings(self, results: TestResult) -> list[Finding]:
        """Return a finding for each requirement that the results do not meet."""
        excuse = None
        if results.reason:
            excuse = "the run did not finish"
        elif results.verdict == "failed" and not results.nodes.registered:
            excuse = "the run failed before the pack had a node"
        found = (*self._of_nodes(results, excuse or self.fewer_nodes), *self._of_workflows(results, excuse))
        return [each.model_copy(update={"level": LEVEL}) for each in found]

    def _of_nodes(self, results: TestResult, excuse: str | None) -> Iterator[Finding]:
        nodes, asked = results.nodes, self.min_nodes
        if not asked:
            return
        fewest = asked if isinstance(asked, int) else ceil(int(asked[:-1]) * len(nodes.registered) / 100)
        if len(nodes.ran) >= max(fewest, 1):
            return
        if excuse or (results.loaded and not fewest):
            yield _unchecked("`min_nodes_run`", excuse or "the pack has no node")
            return
        saw = str(nodes) if results.loaded else "The pack was not loaded"
        hint = "Follow the next steps of the skipped nodes, or lower `min_nodes_run`."
        if fewest > len(nodes.registered):
            hint = f"The pack registered {counted(len(nodes.registered), 'node')}. Lower `min_nodes_run`."
        if not results.loaded:
            hint = "Add the level `execution` or `exercise`, or remove `min_nodes_run`."
        detail = "\n".join(str(skip) for skip in results.skips if skip.kind == "node") or None
        message = f"{saw}, and `min_nodes_run` asks for {asked}."
        yield finding("error", "too-few-nodes-ran", message, hint, detail=detail)

    def _of_workflows(self, results: TestResult, excuse: str | None) -> Iterator[Finding]:
        skipped = [flow for flow in results.workflows if flow.name in self.workflows and flow.status == "skipped"]
        if skipped and excuse:
            yield _unchecked(f"`must_run` for {listed(flow.name for flow in skipped)}", excuse)
        elif skipped:
            first, names = skipped[0], listed(flow.name for flow in skipped)
            message = f"`must_run` requires {names}, but {first.name} was skipped: {first.error}".rstrip(".") + "."
            if skipped[1:]:
                message += f" The {'others were' if skipped[2:] else 'other was'} skipped too."
            hint = first.next_step or "Remove the cause, or take the workflow out of `must_run`."
            detail = "\n".join(f"{flow.name}: {flow.error}" for flow in skipped) if skipped[1:] else None
            yield finding("error", "required-workflow-skipped", message, hint, detail=detail)


def required_files(
    source: PackSource, discovered: Sequence[Workflow], table: WorkflowConfig, of_any_lane: Sequence[Workflow]
) -> tuple[set[str], tuple[Finding, ...]]:
    """Return the files that `must_run` names, and a note if the config lets no lane run some of them."""
    names = [name.strip().lower() for name in table.must_run]
    if names in ([], ["none"]):
        return set(), ()
    files = files_that_must_run(source, (*discovered, *of_any_lane), table.must_run)
    nowhere = files - {workflow.file for workflow in of_any_lane if not workflow.excluded}
    if not files:
        return files, (_unchecked("`must_run`", "it selects no workflow", "Save a workflow into example_workflows/."),)
    if nowhere and (nowhere == files or "all" not in names):
        hint = "List the workflow in `cpu` or `cuda` under [test.workflows]."
        return files, (_unchecked(f"`must_run` for {listed(sorted(nowhere))}", "no lane runs it", hint),)
    return files, ()


def requirements_for(
    request: Request, config: PackConfig, job: Job, files: Sequence[str]
) -> tuple[Requirements, tuple[Finding, ...]]:
    """Return what must run in a lane, and a note if this run leaves out some of the required workflow `files`."""
    left_out = [name for name in (*EXECUTION, "exercise") if name in config.levels and name not in job.levels]
    no_workflows = job.skipped_levels.get("execution")
    if set(EXECUTION).isdisjoint(job.levels) and not set(EXECUTION).isdisjoint(left_out):
        no_workflows = "this run leaves out the levels that execute workflows"
    filtered = "this run chooses among the workflows" if request.filters != Filters() else None
    fewer_nodes = no_workflows or filtered or (f"this run leaves out {listed(left_out)}" if left_out else None)
    running = {flow.file: flow.name for flow in job.workflows if not (no_workflows or flow.excluded)}
    needs = Requirements(job.config.min_nodes_run, fewer_nodes, tuple(running[f] for f in files if f in running))
    if excused := [file for file in files if file not in running]:
        return needs, (_unchecked(f"`must_run` for {listed(excused)}", str(no_workflows or filtered)),)
    return needs, ()


def _unchecked(what: str, why: str, hint: str = "It is enforced in a run that could meet it.") -> Finding:
    return finding("note", "config-no-effect", f"{what} is not enforced, because {why}.", hint)
