"""The level `upgrade`, which saves nodes and workflows with an earlier release, and loads them with this one."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from comfy_test.analysis.node_changes import breaks_between
from comfy_test.comfyui.client import ComfyUIClient, input_name_of
from comfy_test.comfyui.workflows import nodes_of
from comfy_test.model import browser as api
from comfy_test.model.finding import counted, listed
from comfy_test.model.job import EarlierRelease
from comfy_test.model.signature import Signature, signature_of
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.levels.upgrade.earlier import RunningRelease, running, scripts_of
from comfy_test.runner.levels.upgrade.judgement import Observed, evidence_of
from comfy_test.runner.levels.upgrade.saved_state import SavedNodes, load_nodes, save_nodes
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Skipped
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.stand_ins.partial import SINK, preview_of

_NAME_A_RELEASE = "Tag each release, as in v1.2.0, or name a commit with --since. A shallow clone has no tags."
_Refusals = dict[tuple[str, str, str], str]
"""ComfyUI's validation errors for a prompt, keyed by the node's type, the node's id and the input's name."""


@dataclass
class _Saved:
    """The nodes that the earlier release saved, and its workflows, each with its prompt and validation errors."""

    nodes: list[SavedNodes] = field(default_factory=list)
    workflows: list[tuple[Workflow, Json, _Refusals]] = field(default_factory=list)


def run(context: LevelContext) -> str:
    """Report each change since the earlier release that breaks a saved workflow."""
    session, runtime, earlier = context.session, context.runtime, context.session.job.earlier
    if session.job.watched:
        raise Skipped("--watch does not compare releases", "Run again without --watch.")
    if not (earlier and earlier.pack):
        raise Skipped((earlier and earlier.problem) or "the pack has no earlier release", _NAME_A_RELEASE)
    # Fetch the definitions again, as earlier levels added files to the nodes' lists, and both releases must see the
    # same.
    definitions, scripts = runtime.server().api.get_object_info(), scripts_of(runtime.pack)
    with running(context, earlier.ref, earlier.pack) as release:
        if not (old := {node: signature_of(each) for node, each in release.definitions.items()}):
            raise Skipped(f"{earlier.ref} has no node")
        successors = {runtime.replacements.get(node, {}).get("new_node_id") for node in old}
        new = {n: signature_of(each) for n, each in definitions.items() if n in {*old, *runtime.nodes, *successors}}
        # With the same definition and the same scripts, the frontend loads a node as it did before.
        changed = {n: old[n] for n in old if n in new and (old[n] != new[n] or scripts != release.scripts)}
        saved = _save(context, earlier, release, changed, new) if changed else _Saved()
    signatures = (*old.values(), *map(signature_of, definitions.values()))
    linkable = {kind for each in signatures for output in each.outputs for kind in output.split(",")}
    observed, load = Observed(linkable={"*", "COMBO", *linkable}), partial(_load_in_new, context)
    for nodes in saved.nodes:
        observed.compare(nodes.prompt, load_nodes(nodes, load), old, new)
    observed.still_accepted |= set(_accepted_choices(runtime.server().api, old, new, definitions))
    faults = list(_workflow_faults(context, earlier.ref, saved, observed, old, new))
    found = list(evidence_of(earlier.ref, old, new, runtime.replacements, observed, bool(scripts)))
    explained = {each.node for each in found if each.effect == "broke"}
    session.report_all([*found, *(each for each in faults if each.node not in explained)])
    if untried := [n for n in changed if n not in observed.shifts and any(each.widget for each in old[n].inputs)]:
        message = f"The saved state of {listed(untried)} could not be loaded, so only the definitions were compared."
        session.report(Evidence("checks-skipped", message, "Open a workflow of the earlier release that has the node."))
    if saved.nodes or saved.workflows:
        runtime.close_page()
    return f"compared {counted(len(old), 'node')} with {earlier.ref}"


def _save(
    context: LevelContext,
    earlier: EarlierRelease,
    release: RunningRelease,
    changed: Mapping[str, Signature],
    new: Mapping[str, Signature],
) -> _Saved:
    """Save the changed nodes with the earlier release. Also convert and validate its workflows that use them."""
    runtime, saved = context.runtime, _Saved()
    context.session.events.step(f"Saving {counted(len(changed), 'node')} with {earlier.ref}")
    runtime.close_page()
    release.server.api.put_settings(runtime.page_options.settings)
    opening = api.Open(url=release.server.api.base_url, secrets=tuple(context.session.secrets))
    with suppress(PageFaultError):  # If the release's scripts break the page, only its node definitions are compared.
        runtime.sidecar.ask("/open", opening, api.Opened)
        saved.nodes = save_nodes(changed, new, partial(_load, context))
        for workflow in (each for each in earlier.workflows if _uses(each, changed)):
            loaded = api.Loaded(prompt=workflow.graph) if workflow.shape == "api" else _load(context, workflow)
            if loaded:
                saved.workflows.append((workflow, loaded.prompt, _refusals(release.server.api, loaded.prompt)))
    runtime.close_page()
    return saved


def _uses(workflow: Workflow, nodes: Collection[str]) -> bool:
    return not (workflow.problem or workflow.incidental) and any(kind in nodes for kind, _ in nodes_of(workflow))


def _load(context: LevelContext, workflow: Workflow) -> api.Loaded | None:
    """Load a workflow in the open page. Return None if the page can't build all of it."""
    asked = api.Load(workflow=workflow, seed=context.session.job.seed)
    loaded = context.runtime.sidecar.ask("/load", asked, api.Loaded)
    context.session.add_secrets(loaded.secrets)
    context.runtime.sidecar.ask("/listen", api.Listen(), api.PageEvents)  # Other levels judge the pack's scripts.
    return None if loaded.error or loaded.unproven or loaded.missing or loaded.unbuilt else loaded


def _load_in_new(context: LevelContext, workflow: Workflow) -> api.Loaded | None:
    context.runtime.page()
    return _load(context, workflow)


def _refusals(server: ComfyUIClient, prompt: Json) -> _Refusals:
    return {
        (str(entry.get("class_type")), node_id, str(input_name_of(error))): (
            f"{error.get('message')} ({str(error.get('details'))[:160]})"
        )
        for node_id, entry in server.judge_prompt(prompt).node_errors.items()
        for error in entry.get("errors", ())
    }


def _workflow_faults(
    context: LevelContext,
    ref: str,
    saved: _Saved,
    observed: Observed,
    old: Mapping[str, Signature],
    new: Mapping[str, Signature],
) -> Iterator[Evidence]:
    """Yield evidence for each workflow of the earlier release that worked then, and now fails to load or validate.

    Values that load into the wrong widget are added to `observed`.
    """
    hint = "Users' own workflows break the same way. Accept what the earlier release accepted."
    for workflow, before, known in saved.workflows:
        if any(kind in old and kind not in new for kind, _ in nodes_of(workflow)):
            continue  # The node that is gone has a finding of its own, or a replacement.
        loaded = api.Loaded(prompt=before) if workflow.shape == "api" else _load_in_new(context, workflow)
        if loaded is None:
            message = f"{workflow.file} of {ref} loads with that release, and the frontend now fails to load it."
            yield Evidence("upgrade-workflow-breaks", message, hint, effect="broke")
            continue
        # A workflow has only some values. It can show that values move to other widgets, but not that none moves.
        of_workflow = Observed()
        of_workflow.compare(before, loaded.prompt, old, new)
        for node, shifts in of_workflow.shifts.items():
            if shifts and old[node] != new[node] and not observed.shifts.get(node):
                observed.shifts[node] = shifts
        # ComfyUI stops validating a node at its first error, so a node that was refused before can't be compared.
        refused = {node_id for _, node_id, _ in known}
        for (node, node_id, _), said in _refusals(context.runtime.server().api, loaded.prompt).items():
            if node in old and node_id not in refused:
                message = f"{workflow.file} of {ref} was valid, and {node} (node {node_id}) is now refused: {said}."
                yield Evidence("upgrade-workflow-breaks", message, hint, node=node, effect="broke", cause=(ref, node))


def _accepted_choices(
    server: ComfyUIClient, old: Mapping[str, Signature], new: Mapping[str, Signature], definitions: Json
) -> Iterator[tuple[str, str | None]]:
    """Yield each node and input where ComfyUI still accepts a removed choice, because the node validates it itself."""
    for change in (each for each in breaks_between(old, new) if each.code == "choice-removed"):
        then, now = ({each.name: each.choices for each in side[change.node].inputs} for side in (old, new))
        name = str(change.input)
        lost = [choice for choice in then.get(name) or () if choice not in (now.get(name) or ())]
        prompt: Json = {"1": {"class_type": change.node, "inputs": {name: lost[0]}}} if lost else {}
        if new[change.node].outputs and SINK in definitions:
            prompt["2"] = preview_of("1")
        answer = server.judge_prompt(prompt)
        errors = answer.node_errors.get("1", {}).get("errors", ())
        if lost and (answer.accepted or errors) and not any(each.get("type") == "value_not_in_list" for each in errors):
            yield change.node, name
