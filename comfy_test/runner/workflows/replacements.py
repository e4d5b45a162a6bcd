"""Handles node replacements, with which a pack or ComfyUI maps old node ids to current nodes by `NodeReplace`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from comfy_test.analysis.source import PackSource
from comfy_test.comfyui.workflows import nodes_of
from comfy_test.model.finding import listed
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.verdict.evidence import Evidence


def first_replacements(listed_by_server: Mapping[str, list[Json]], definitions: Json) -> Json:
    """Return the replacement that ComfyUI uses for each id that is no longer registered."""
    return {old: entries[0] for old, entries in listed_by_server.items() if entries and old not in definitions}


def replacements_in(workflow: Workflow, replacements: Json, definitions: Json) -> Json:
    """Return the replacements that apply to a workflow. ComfyUI skips one whose new node is not registered."""
    used = {kind: replacements[kind] for kind, _ in nodes_of(workflow) if kind in replacements}
    return {old: entry for old, entry in used.items() if entry.get("new_node_id") in definitions}


def with_new_input_names(prompt: Json, replacements: Json) -> Json:
    """Return the prompt with each replaced node's inputs under the names that the server's errors use."""

    def renamed(node: Json) -> Json:
        mapping, inputs = replacements[node["class_type"]].get("input_mapping") or (), node.get("inputs", {})
        values = {each["new_id"]: inputs.get(each.get("old_id"), each.get("set_value")) for each in mapping}
        return node | {"inputs": values}

    return {
        node_id: renamed(node) if isinstance(node, dict) and node.get("class_type") in replacements else node
        for node_id, node in prompt.items()
    }


def replacement_note(workflow: Workflow, replacements: Json) -> Evidence:
    """Return the note that says which old node ids of a workflow were replaced for the test."""
    pairs = listed(f'"{old}" by "{entry["new_node_id"]}"' for old, entry in replacements.items())
    message = f"{workflow.file} has old node ids, and was tested with their registered replacements: {pairs}."
    hint = "ComfyUI asks each user to replace them. Do that once, and save the workflow again."
    return Evidence(
        "workflow-renamed-node", message, hint, file=workflow.file, workflow=workflow.name, effect="harmless"
    )


def broken_replacements(replacements: Json, registered: Collection[str], source: PackSource) -> Iterator[Evidence]:
    """Yield a warning for each of the pack's replacements whose new node does not exist.

    The server does not say who registered a replacement, so it counts as the pack's if one of its files has both ids.
    """
    for old, entry in replacements.items():
        if (new := str(entry.get("new_node_id"))) in registered:
            continue
        texts = ((path, source.text(path)) for path in source.scanned if path.endswith((".py", ".json")))
        if found := next(((path, text) for path, text in texts if old in text and new in text), None):
            message = f'The pack replaces the node "{old}" with "{new}", which is not registered.'
            hint = f'Correct the `new_node_id`. Until then, workflows that have "{old}" stay broken.'
            line = found[1].count("\n", 0, found[1].index(new)) + 1
            yield Evidence("replacement-missing", message, hint, node=old, file=found[0], line=line)
