"""Sorts the frontend's and the server's objections to a workflow into faults of the pack and things the lane lacks."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

from comfy_test.analysis.distributions import pack_key
from comfy_test.analysis.source import PackSource
from comfy_test.comfyui.client import Answer
from comfy_test.comfyui.workflows import is_switched_off, nodes_of
from comfy_test.model.codes import Code
from comfy_test.model.finding import Finding, Severity, finding, listed
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.diagnosis.exceptions import is_model
from comfy_test.runner.workflows.input_files import file_named

_BAD_VALUE = ("value_not_in_list", "invalid_input_type", "value_smaller_than_min", "value_bigger_than_max")
_SUBGRAPH_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PLACEHOLDER = re.compile(r"\W*(none|null|no .*|select .*|.* not found.*)?\W*", re.IGNORECASE)


@dataclass
class Objections:
    """The reasons why a workflow can't run: faults of the pack, and things that the lane lacks."""

    faults: list[Finding] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    """What the lane lacks, each as words that can follow "needs"."""
    files: list[str] = field(default_factory=list)
    """The widget values behind those needs that name a file."""


def judge_missing(workflow: Workflow, missing: Collection[str], own: Collection[str], source: PackSource) -> Objections:
    """Decide for each unregistered node type of a workflow whether the pack lost it or another pack has it."""
    objections = Objections()
    names = {pack_key(source.root.name), pack_key(source.project_name or "")} - {""}
    lacking: dict[str, list[str]] = {}
    for node in missing:
        makers = _makers(workflow, node)
        nearest = _nearest(node, own)
        if _SUBGRAPH_ID.fullmatch(node):
            message = f"{workflow.file} uses the subgraph {node}, and lacks its definition."
            hint = "No pack can supply that. Export the file from ComfyUI again."
            objections.faults.append(workflow_fault(workflow, "workflow-invalid", message, hint))
        elif makers and names.isdisjoint(map(pack_key, makers)):
            other = "a newer ComfyUI" if "comfy-core" in makers else f"the pack {min(makers)}"
            lacking.setdefault(other, []).append(node)
        elif makers or nearest or _shares_affix_with(node, own):
            closest = nearest or next(iter(get_close_matches(node, own, n=1, cutoff=0.5)), None)
            message = f'{workflow.file} uses the node "{node}", which the pack does not register.'
            hint = f'The closest is "{closest}". ' if closest else ""
            hint += "Update the workflow, or keep the old id registered: users' own workflows break the same way."
            objections.faults.append(workflow_fault(workflow, "workflow-renamed-node", message, hint, node))
        elif workflow.is_blueprint:
            message = f'The blueprint {workflow.file} uses the node "{node}", which nothing here registers.'
            hint = "Every user of the pack is offered it. Correct the id, or name the node's pack as a peer."
            objections.faults.append(
                finding(
                    "warning",
                    "workflow-renamed-node",
                    message,
                    hint,
                    workflow=workflow.name,
                    node=node,
                    file=workflow.file,
                )
            )
        else:
            lacking.setdefault("another pack", []).append(node)
    objections.needs += [f"{other} (for {listed(nodes, 3)})" for other, nodes in lacking.items()]
    return objections


def judge_answer(
    workflow: Workflow, prompt: Json, answer: Answer, definitions: Json, own: Collection[str]
) -> Objections:
    """Sort the errors in the server's response to a prompt into faults of the pack and things the lane lacks."""
    objections = Objections()
    for node_id, entry in answer.node_errors.items():
        node = str(entry.get("class_type"))
        inputs = prompt.get(node_id, {}).get("inputs", {})
        wrong = [e for e in entry.get("errors", ()) if not _is_a_need(e, inputs, definitions.get(node, {}), objections)]
        if node not in own and (choices := _choices_that_others_add(wrong, inputs)):
            objections.needs += choices
            continue
        if wrong and workflow.is_blueprint and all(e.get("type") == "required_input_missing" for e in wrong):
            objections.needs.append("a workflow around it, as it is a blueprint")
        elif wrong and all(_is_cut_off(workflow, node_id, error) for error in wrong):
            objections.needs.append(f"its muted nodes switched on (for {node})")
        elif wrong:
            objections.faults.append(_node_fault(workflow, f"{node} (node {node_id})", node, wrong))
    if answer.error.get("type") == "prompt_no_outputs":
        objections.needs.append("an output node, without which ComfyUI runs nothing")
    elif not answer.accepted and not answer.node_errors:
        why = ": ".join(str(answer.error[key]).strip() for key in ("message", "details") if answer.error.get(key))
        hint = "Open the workflow in ComfyUI, fix it and save it again."
        objections.faults.append(
            workflow_fault(workflow, "workflow-invalid", f"ComfyUI refuses {workflow.file}: {why}", hint)
        )
    return objections


def shorter_widget_lists(workflow: Workflow, as_loaded: Json, own: Collection[str]) -> Iterator[Finding]:
    """Yield a warning if a node of the pack has more widgets than the workflow has saved values.

    The browser's count is used and not the schema's, because it includes seed controls and widgets that scripts add.
    """
    loaded = workflow.model_copy(update={"graph": as_loaded})
    now = {(kind, str(node["id"])): node.get("widgets_values") for kind, node in nodes_of(loaded) if "id" in node}
    grown = set()
    for kind, node in nodes_of(workflow):
        saved, current = node.get("widgets_values"), now.get((kind, str(node.get("id"))))
        comparable = kind in own and isinstance(saved, list) and isinstance(current, list) and not is_switched_off(node)
        # What is left over at the end and holds nothing is a button or a preview, not an input.
        if comparable and saved and current and any(value not in (None, "") for value in current[len(saved) :]):
            grown.add(kind)
    if grown:
        message = f"{workflow.file} has fewer saved values than there are widgets on {listed(sorted(grown))}."
        hint = "Unless the new widget is the last, values go to the wrong widgets. Check them and save the workflow."
        yield finding(
            "warning",
            "workflow-shifted-widgets",
            message,
            hint,
            file=workflow.file,
            workflow=workflow.name,
            node=min(grown),
        )


def _is_a_need(error: Json, inputs: Json, definition: Json, objections: Objections) -> bool:
    kind, name = error.get("type"), (error.get("extra_info") or {}).get("input_name")
    if kind == "value_not_in_list":
        choices = _choices(definition, name)
        value = inputs.get(str(name))
        # A list of files is empty in a fresh lane. A list of words is not, even if shifted values put a file name into
        # it.
        of_files = all(file_named(choice) or _PLACEHOLDER.fullmatch(str(choice)) for choice in choices)
        if not of_files and not (file_named(value) and (is_model(str(value)) or any(map(file_named, choices)))):
            return False
        values = [value] if isinstance(value, str) else []
        if value is None and not choices:
            objections.needs.append(f"a file to choose for `{name}`")
            return True
    elif kind in ("custom_validation_failed", "exception_during_validation", "exception_during_inner_validation"):
        said = f"{error.get('details')}"
        # The node's own check fails for all of its inputs at once, so only its message shows which input it means.
        values = [value for value in inputs.values() if isinstance(value, str) and (file_named(value) or "/" in value)]
        quoted = [value for value in values if (file_named(value) or value).rpartition("/")[2] in said]
        values = quoted or (values if re.search(r"not (found|exist)|no such|invalid .*(file|path)", said, re.I) else [])
    else:
        return False
    for value in values:
        objections.needs.append(f"the {'model' if is_model(value) or not file_named(value) else 'file'} {value}")
        objections.files.append(value)
    return bool(values)


def _is_cut_off(workflow: Workflow, node_id: str, error: Json) -> bool:
    """Return whether a missing input is linked in the file, which has a branch that the author switched off."""
    saved = {str(node.get("id")): node for _, node in nodes_of(workflow)}
    if error.get("type") != "required_input_missing" or not any(map(is_switched_off, saved.values())):
        return False
    name = (error.get("extra_info") or {}).get("input_name")
    return any(slot.get("name") == name and slot.get("link") for slot in saved.get(node_id, {}).get("inputs") or ())


def _choices_that_others_add(errors: list[Json], inputs: Json) -> list[str]:
    """Return the errors as needs if all are unknown choices in lists that models or packs extend.

    Some of those choices have no file suffix.
    """
    needs = []
    for error in errors:
        name = str((error.get("extra_info") or {}).get("input_name"))
        grows = name.endswith("_name") or name == "scheduler"
        if error.get("type") != "value_not_in_list" or not grows or not isinstance(inputs.get(name), str):
            return []
        needs.append(f"the {name.removesuffix('_name')} {inputs[name]}")
    return needs


def _choices(definition: Json, name: str | None) -> list[object]:
    groups = definition.get("input", {})
    spec = {**groups.get("required", {}), **groups.get("optional", {})}.get(name or "") or [[]]
    options = spec[1] if len(spec) > 1 and isinstance(spec[1], dict) else {}
    return list(spec[0] if isinstance(spec[0], list) else options.get("options", ()))


def _node_fault(workflow: Workflow, label: str, node: str, errors: list[Json]) -> Finding:
    kinds = {error.get("type") for error in errors}
    said = listed(dict.fromkeys(f"{e.get('message')} ({str(e.get('details'))[:160]})" for e in errors), 2)
    if kinds == {"required_input_missing"}:
        names = listed(f"`{(error.get('extra_info') or {}).get('input_name')}`" for error in errors)
        hint = "Give the input a value or a link. If it is new, make it optional: users' own workflows lack it too."
        return workflow_fault(
            workflow, "workflow-missing-input", f"In {workflow.file}, {label} lacks {names}.", hint, node
        )
    if workflow.shape == "editor" and kinds & set(_BAD_VALUE):
        hint = "The node's widgets or choices have changed since the workflow was saved. Set them and save it again."
        return workflow_fault(workflow, "workflow-shifted-widgets", f"In {workflow.file}, {label}: {said}", hint, node)
    hint = "Open the workflow in ComfyUI, fix that node and save it again."
    return workflow_fault(workflow, "workflow-invalid", f"In {workflow.file}, {label}: {said}", hint, node)


def workflow_fault(workflow: Workflow, code: Code, message: str, hint: str, node: str | None = None) -> Finding:
    """Return a finding about a workflow. It is an error, or a warning if the workflow is `incidental`."""
    severity: Severity = "warning" if workflow.incidental else "error"
    return finding(severity, code, message, hint, file=workflow.file, workflow=workflow.name, node=node)


def _makers(workflow: Workflow, node: str) -> set[str]:
    """Return the packs that a workflow names as the source of a node type. Newer frontends save this with each node."""
    saved = [entry.get("properties") for kind, entry in nodes_of(workflow) if kind == node]
    ids = (table.get(key) for table in saved if isinstance(table, dict) for key in ("cnr_id", "aux_id"))
    return {name.rpartition("/")[2] for name in ids if isinstance(name, str) and name}


def _nearest(node: str, own: Collection[str]) -> str | None:
    by_letters = {re.sub(r"[\W_]", "", name.casefold()): name for name in own}
    close = get_close_matches(re.sub(r"[\W_]", "", node.casefold()), by_letters, n=1, cutoff=0.85)
    return by_letters[close[0]] if close else None


def _shares_affix_with(node: str, own: Collection[str]) -> bool:
    """Return whether an id has the prefix or suffix of all the pack's ids, such as `VHS_` or ` [Crystools]`."""
    if len(own) < 3:
        return False
    prefix = os.path.commonprefix(list(own))  # noqa: RUF071 - these are not paths.
    suffix = os.path.commonprefix([name[::-1] for name in own])[::-1]  # noqa: RUF071
    # A plain word, such as `Image`, may be any pack's.
    return any(
        len(mark) >= 3 and has(mark) and not mark.strip().isalpha()
        for mark, has in ((prefix, node.startswith), (suffix, node.endswith))
    )
