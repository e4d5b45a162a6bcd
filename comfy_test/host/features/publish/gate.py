"""The check of whether a branch's published results prove that a commit passed."""

from __future__ import annotations

from dataclasses import dataclass, field

from comfy_test.host.features.ci_matrix import NO_IMAGE, OWN_RUNNER
from comfy_test.host.features.publish.gh_pages import pages_of, remote_named
from comfy_test.host.features.publish.stored import check_site_format
from comfy_test.host.features.publish.survey import branch_folder_name, read_branch
from comfy_test.host.io.git import Git
from comfy_test.host.settings.sources import Sources
from comfy_test.report.dashboard_data import Branch, LaneEntry


@dataclass(frozen=True)
class Judgement:
    """Which published lanes passed on a commit, and why the others did not."""

    passed: list[str]
    objections: dict[str, str]
    not_run: dict[str, str]
    """The listed lanes that this version can't run. They don't fail the gate, because they could never pass."""
    caveats: dict[str, str] = field(default_factory=dict)
    """The lanes whose pass says nothing about the pack's nodes, each with the reason."""


def gate(branch: str, commit: str, repo: str | None) -> Judgement:
    """Fetch the published site, and decide whether each lane of `branch` passed on `commit`."""
    git = Git(Sources())
    with pages_of(remote_named(repo, git), git) as pages:
        check_site_format(pages.site)
        return judge(read_branch(pages.site / branch_folder_name(branch)), commit)


def judge(branch: Branch, commit: str) -> Judgement:
    """Sort a branch's lanes into those that passed on `commit`, those that did not, and those that can't run."""
    if not branch.lanes:
        return Judgement([], {branch.name: "No results are published for this branch."}, {})
    not_run = {lane.name: str(lane.note) for lane in branch.lanes if lane.note in (NO_IMAGE, OWN_RUNNER)}
    judged = {lane.name: _objection(lane, branch.name, commit) for lane in branch.lanes if lane.name not in not_run}
    objections = {lane: objection for lane, objection in judged.items() if objection}
    caveats = {lane.name: lane.caveat for lane in branch.lanes if lane.caveat}
    return Judgement([lane for lane in judged if lane not in objections], objections, not_run, caveats)


def _objection(lane: LaneEntry, branch: str, commit: str) -> str | None:
    if lane.outcome is None:
        return lane.note
    run = lane.outcome.run
    if run.commit_hash != commit:
        return (
            f"The result is for commit {(run.commit_hash or 'unknown')[:12]}, not {commit[:12]}. Run it again, "
            f"or if the lane is no longer run, delete {branch}/{lane.name} from gh-pages."
        )
    if run.verdict != "passed":
        return " ".join([f"The run {'failed' if run.verdict == 'failed' else 'broke'}.", *lane.outcome.causes[:1]])
    return run.shortfall
