"""Finds the nodes that ComfyUI would get from a pack, through its mapping or its entry point."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from comfy_test.analysis.node_mappings.tracer import TooComplexError, Tracer
from comfy_test.analysis.node_mappings.values import UNKNOWN, Class, Frame, items_of, table_of
from comfy_test.analysis.program.guards import is_dormant
from comfy_test.analysis.program.index import CodeSite
from comfy_test.analysis.program.pack import ENTRY, MAPPINGS, Program, writes_the_mappings


@dataclass(frozen=True)
class Registered:
    """The nodes that a pack's source registers, and whether that list is known to be complete."""

    backends: dict[str, dict[str, str]]
    """For each node id, its class's `BACKEND_MAP`, which maps values of the `backend` input to nodes."""
    complete: bool


def find_nodes(program: Program) -> Registered:
    """Trace the pack's `__init__.py` without running it, and return the nodes that it registers."""
    tracer = Tracer(program)
    classes: dict[object, object] = {}
    try:
        classes = _exported(tracer, tracer.load(ENTRY)) if ENTRY in program.files else {UNKNOWN: UNKNOWN}
        if UNKNOWN in classes or _missed_a_write(program, tracer):
            classes[UNKNOWN] = UNKNOWN
            classes = _offered_anywhere(program, tracer) | classes
    except (TooComplexError, RecursionError):
        classes[UNKNOWN] = UNKNOWN
    backends = {name: _backend_map(node) for name, node in classes.items() if isinstance(name, str)}
    return Registered(backends, complete=UNKNOWN not in classes)


def _exported(tracer: Tracer, module: Frame) -> dict[object, object]:
    # ComfyUI asks the entry point only if there is no mapping, even an empty one.
    if (mappings := module.names.get(MAPPINGS)) is not None:
        return table_of(mappings)
    if "comfy_entrypoint" not in module.names:
        return {}
    extension = tracer.call(module.names["comfy_entrypoint"])
    nodes = tracer.call(extension.attribute("get_node_list")) if isinstance(extension, Class) else UNKNOWN
    return {_schema_id(tracer, node): node for node in items_of(nodes)}


def _offered_anywhere(program: Program, tracer: Tracer) -> dict[object, object]:
    """Return the nodes that any loaded file defines, for a pack that collects its nodes dynamically."""
    classes: dict[object, object] = {}
    for file in program.loaded:
        classes |= table_of(tracer.load(file.path).names.get(MAPPINGS, {}))
    return {_schema_id(tracer, node): node for node in list(tracer.classes)} | classes


def _schema_id(tracer: Tracer, node: object) -> object:
    schema = tracer.call(node.attribute("define_schema")) if isinstance(node, Class) else UNKNOWN
    name = table_of(schema).get("node_id")
    return name if isinstance(name, str) else UNKNOWN


def _missed_a_write(program: Program, tracer: Tracer) -> bool:
    """Return whether a mapping gains entries in a statement that the tracer skipped, such as in a `while`."""
    for declared in program.sites(ast.Global):
        if MAPPINGS in declared.node.names and (declared.scope, MAPPINGS) in declared.file.bindings:
            return True
    sites: list[CodeSite[ast.AST]] = [*program.sites(ast.Subscript), *program.sites(ast.Attribute)]
    return any(
        next(parent for parent, _ in site.enclosing(beyond_scope=True) if isinstance(parent, ast.stmt))
        not in tracer.visited
        for site in sites
        if writes_the_mappings(site.node) and not is_dormant(site)
    )


def _backend_map(node: object) -> dict[str, str]:
    table = table_of(node.attribute("BACKEND_MAP")) if isinstance(node, Class) else {}
    return {value: target for value, target in table.items() if isinstance(value, str) and isinstance(target, str)}
