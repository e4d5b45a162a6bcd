"""Whether a piece of code always runs, and whether its failure is handled."""

from __future__ import annotations

import ast
from collections.abc import Collection

from comfy_test.analysis.program.index import CodeSite, last_name, text_of

_BROAD = frozenset({"Exception", "BaseException"})


def _caught_by(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return {"BaseException"}
    return {last_name(kind) for kind in (handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type])}


def is_caught(site: CodeSite[ast.AST], exceptions: Collection[str]) -> bool:
    """Whether a `try` or `suppress` around it takes one of `exceptions`, or everything."""
    caught: set[str] = set()
    for parent, child in site.enclosing():
        if hasattr(parent, "handlers") and child in getattr(parent, "body", ()):  # `ast.TryStar` is new in 3.11.
            caught.update(*(_caught_by(handler) for handler in parent.handlers))
        elif isinstance(parent, ast.With):
            for call in (item.context_expr for item in parent.items):
                if isinstance(call, ast.Call) and site.file.dotted(call.func) == "contextlib.suppress":
                    caught.update(last_name(kind) for kind in call.args)
    return not caught.isdisjoint({*exceptions, *_BROAD})


def is_conditional(site: CodeSite[ast.AST]) -> bool:
    """Whether it is in a branch, its function's own definition included."""
    return any(
        (isinstance(parent, ast.If | ast.IfExp) and child is not parent.test)
        or isinstance(parent, ast.ExceptHandler | ast.match_case)
        or (isinstance(parent, ast.Try) and child in parent.orelse)
        for parent, child in site.enclosing(beyond_scope=True)
    )


def is_dormant(site: CodeSite[ast.AST]) -> bool:
    """Whether it is for the type checker or for running the file as a script, so that ComfyUI never runs it."""
    return any(
        isinstance(parent, ast.If) and is_false_in_comfyui(parent.test) and child in parent.body
        for parent, child in site.enclosing(beyond_scope=True)
    )


def is_false_in_comfyui(test: ast.expr) -> bool:
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
        sides = [test.left, test.comparators[0]]
        return "__name__" in map(last_name, sides) and "__main__" in map(text_of, sides)
    return last_name(test) == "TYPE_CHECKING" or (isinstance(test, ast.Constant) and not test.value)
