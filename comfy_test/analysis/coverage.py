"""The coverage level, which measures how many of the pack's nodes and declared input values its workflows use."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from comfy_test.analysis.node_mappings.nodes import find_nodes
from comfy_test.analysis.program.pack import program_of
from comfy_test.analysis.source import PackSource
from comfy_test.comfyui.workflows import graphs_of, is_switched_off, nodes_of, tables_in
from comfy_test.model.base import Data
from comfy_test.model.config import IgnoreRule
from comfy_test.model.finding import Finding, batches, finding, listed
from comfy_test.model.workflow import Json, Workflow

_MOST_NAMED = 10
_COMPUTED_IDS = "Some node ids are computed when the pack loads, so its source may not show every node."

Uses = Mapping[str, list[tuple[Workflow, Json]]]


class InputGap(Data):
    """The values of one input that the config requires and that no workflow uses."""

    node: str
    input: str
    missing: list[str]


class Coverage(Data):
    """The measured use of a pack's nodes and input values by its workflows."""

    workflow_count: int
    registered_count: int
    tested_count: int
    untested_count: int
    coverage_pct: float
    tested: list[str]
    untested: list[str]
    external: list[str]
    """The node types that workflows use and that the pack doesn't register."""
    warnings: list[str]
    """Why the figures may be incomplete."""
    used: dict[str, list[str]]
    """For each node type that a workflow uses, the files that use it."""
    dispatched: dict[str, list[str]]
    """For each node that a `BACKEND_MAP` selects, the files that select it."""
    input_declared: dict[str, dict[str, list[str]]]
    input_hits: dict[str, dict[str, dict[str, list[str]]]]
    """For each node, input and value, the files that use that value."""
    untested_input_values: list[InputGap]


def measure_coverage(
    source: PackSource,
    workflows: Sequence[Workflow],
    declared_inputs: Mapping[str, Mapping[str, Sequence[str]]],
    registered: Sequence[str] | None = None,
) -> Coverage:
    """Measure which of the pack's nodes and declared input values the workflows use.

    `registered` is the running server's list of the pack's node ids. Without it, the ids are read from the source.
    """
    found = find_nodes(program_of(source))
    nodes = set(found.backends if registered is None else registered)
    uses = _uses(workflows)
    dispatched = _dispatched(uses, found.backends)
    tested = nodes & {*uses, *dispatched}
    hits = {
        node: {
            name: {value: files for value in values if (files := _files_with(uses, node, name, value))}
            for name, values in inputs.items()
        }
        for node, inputs in declared_inputs.items()
    }
    warnings = [f"{workflow.file} was not counted: {workflow.problem}" for workflow in workflows if workflow.problem]
    return Coverage(
        workflow_count=len(workflows),
        registered_count=len(nodes),
        tested_count=len(tested),
        untested_count=len(nodes - tested),
        coverage_pct=round(100 * len(tested) / len(nodes), 1) if nodes else 0.0,
        tested=sorted(tested),
        untested=sorted(nodes - tested),
        external=sorted(set(uses) - nodes),
        warnings=warnings if found.complete or registered is not None else [_COMPUTED_IDS, *warnings],
        used={node: sorted({workflow.file for workflow, _ in uses[node]}) for node in sorted(uses)},
        dispatched=dispatched,
        input_declared={
            node: {name: list(values) for name, values in inputs.items()} for node, inputs in declared_inputs.items()
        },
        input_hits=hits,
        untested_input_values=[
            InputGap(node=node, input=name, missing=missing)
            for node, inputs in declared_inputs.items()
            for name, values in inputs.items()
            if (missing := [value for value in values if value not in hits[node][name]])
        ],
    )


def coverage_findings(coverage: Coverage, rules: Sequence[IgnoreRule] = ()) -> list[Finding]:
    """Return the findings for the nodes and the declared input values that no workflow uses."""
    return [*_node_findings(coverage, rules), *map(_input_finding, coverage.untested_input_values)]


def _node_findings(coverage: Coverage, rules: Sequence[IgnoreRule]) -> Iterator[Finding]:
    is_partial = _COMPUTED_IDS in coverage.warnings
    ask_the_server = "Run the registration level too, so that the server says which nodes there are."
    if not coverage.registered_count:
        message = f"No node was found, so there is nothing to cover. {_COMPUTED_IDS if is_partial else ''}".strip()
        export = "Export NODE_CLASS_MAPPINGS or comfy_entrypoint from __init__.py, or drop the coverage level."
        yield finding("error", "no-nodes", message, ask_the_server if is_partial else export)
    elif is_partial:
        yield finding("warning", "node-not-covered", _COMPUTED_IDS, ask_the_server)
    for nodes in batches(coverage.untested, rules):
        names = listed(nodes, _MOST_NAMED)
        yield finding(
            "error",
            "node-not-covered",
            f"No workflow uses {len(nodes)} of the pack's {coverage.registered_count} nodes: {names}.",
            "Add each to a workflow in example_workflows/ or its tests/ folder. Muted and bypassed nodes don't count.",
            node=nodes[0] if len(nodes) == 1 else None,
            detail="\n".join(nodes) if len(nodes) > _MOST_NAMED else None,
        )


def _input_finding(gap: InputGap) -> Finding:
    values = ", ".join(f'"{value}"' for value in gap.missing)
    hint = "Save a workflow with each value, or take it out of [test.coverage.inputs]."
    message = f"No workflow sets {gap.node}.{gap.input} to {values}."
    return finding("error", "input-not-covered", message, hint, node=gap.node)


def _uses(workflows: Sequence[Workflow]) -> Uses:
    uses: dict[str, list[tuple[Workflow, Json]]] = defaultdict(list)
    for workflow in workflows:
        for kind, node in nodes_of(_without_idle_subgraphs(workflow)):
            if not is_switched_off(node):
                uses[kind].append((workflow, node))
    return dict(uses)


def _without_idle_subgraphs(workflow: Workflow) -> Workflow:
    """Return the workflow without the nodes of those subgraphs that have no active instance."""
    graphs = graphs_of(workflow)
    if workflow.shape == "api" or len(graphs) == 1:
        return workflow
    idle = {str(graph.get("id")): graph for graph in graphs[1:]}
    subgraph_ids = set(idle)
    nodes = tables_in(workflow.graph.get("nodes"))
    for node in nodes:
        if not is_switched_off(node):
            nodes += tables_in(idle.pop(str(node.get("type")), {}).get("nodes"))
    flat = [node for node in nodes if str(node.get("type")) not in subgraph_ids]
    return workflow.model_copy(update={"graph": {"nodes": flat}})


def _dispatched(uses: Uses, backends: Mapping[str, Mapping[str, str]]) -> dict[str, list[str]]:
    selected: dict[str, set[str]] = defaultdict(set)
    for node, targets in backends.items():
        for value, target in targets.items():
            selected[target].update(_files_with(uses, node, "backend", value))
    return {target: sorted(files) for target, files in sorted(selected.items()) if files}


def _files_with(uses: Uses, node: str, name: str, value: str) -> list[str]:
    return sorted({workflow.file for workflow, saved in uses.get(node, []) if value in _saved(workflow, saved, name)})


def _saved(workflow: Workflow, node: Json, name: str) -> list[str]:
    """Return the values that a saved node may have for an input.

    A list of widget values has no names, so any of its items may belong to the input.
    """
    if any(slot.get("name") == name and slot.get("link") is not None for slot in tables_in(node.get("inputs"))):
        return []  # A linked input ignores the value that its widget still holds.
    saved = node.get("inputs" if workflow.shape == "api" else "widgets_values")
    values = [saved.get(name)] if isinstance(saved, dict) else saved if isinstance(saved, list) else []
    return [v if isinstance(v, str) else json.dumps(v) for v in values if isinstance(v, str | int | float)]
