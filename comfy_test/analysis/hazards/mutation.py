"""The rule for nodes that change their inputs in place, although ComfyUI shares those objects with other nodes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from comfy_test.analysis.program.index import CodeSite, FileIndex, argument, last_name, text_of
from comfy_test.analysis.program.pack import Program, members, node_classes
from comfy_test.analysis.rule import Hit, Rule, hit

# The names have no capitals or underscores, so that CLIP_VISION and `io.ClipVision` both match.
_CACHED_TYPES = frozenset(
    {"model", "vae", "clip", "clipvision", "latent", "conditioning", "controlnet", "stylemodel", "gligen"}
)
_MUTATORS = frozenset({"append", "extend", "insert", "pop", "remove", "clear", "update", "setdefault", "clip_layer"})
_PATCHERS = ("set_model_", "add_patches", "add_object_patch", "add_wrapper", "add_callback", "set_cond_hint")
_MOST_RENAMES = 4


def _input_mutation(program: Program) -> Iterator[Hit]:
    for file in program.loaded:
        for owner in node_classes(file):
            own = members(owner.node)
            method = own.get(text_of(own.get("FUNCTION")) or "execute")
            declaration = own.get("INPUT_TYPES") or own.get("define_schema")
            if method and declaration and (inputs := set(_cached_inputs(declaration))):
                for node in ast.walk(method):
                    changed = _changed_by(node)
                    if changed and (name := _parameter_behind(file, changed, method)) in inputs:
                        yield hit(CodeSite(file, node), f"changes the input `{name}` of {owner.node.name} in place")


def _cached_inputs(declaration: ast.AST) -> Iterator[str | None]:
    for node in ast.walk(declaration):
        match node:
            case ast.Dict(keys=names, values=values):
                kinds = (text_of(v.elts[0]) if isinstance(v, ast.Tuple) and v.elts else None for v in values)
                pairs = list(zip(names, kinds, strict=True))
            case ast.Call(func=ast.Attribute(value=kind, attr="Input")):
                pairs = [(argument(node, 0, "id"), last_name(kind))]
            case _:
                continue
        yield from (text_of(name) for name, type_ in pairs if (type_ or "").lower().replace("_", "") in _CACHED_TYPES)


def _changed_by(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
            return node.value
        case ast.Call(func=ast.Attribute(value=receiver, attr=name)):
            is_in_place = name.endswith("_") and not name.startswith("_")  # Torch names in-place methods so.
            return receiver if name in _MUTATORS or name.startswith(_PATCHERS) or is_in_place else None
    return None


def _parameter_behind(file: FileIndex, node: ast.expr | None, method: ast.AST) -> str:
    """Return the name of the parameter that `node` is or is a part of, or an empty string.

    A call on the way may have made a copy, so it ends the search.
    """
    for _ in range(_MOST_RENAMES):
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        if not isinstance(node, ast.Name):
            break
        earlier = [binder for binder in file.binders(node) if getattr(binder, "lineno", 0) <= node.lineno]
        if len(earlier) != 1:
            break
        parent = file.parents[earlier[0]]
        if isinstance(parent, ast.arguments):
            return node.id if file.parents[parent] is method else ""
        node = parent.iter if isinstance(parent, ast.For) else file.value_of(earlier[0])
    return ""


RULES = (
    Rule(
        "input-mutation",
        "warning",
        _input_mutation,
        "ComfyUI caches that object and hands it to other nodes and later runs.",
        "Change a copy: `model.clone()`, `latent.copy()`, or a new list.",
    ),
)
