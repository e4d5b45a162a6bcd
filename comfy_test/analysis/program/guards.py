"""Works out whether a piece of code always runs, and whether its exceptions are handled."""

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
    """Return whether a `try` or `suppress` around the code catches one of `exceptions`, or catches everything."""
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
    """Return whether the code is in a branch, or in a function that is defined in a branch."""
    return any(
        (isinstance(parent, ast.If | ast.IfExp) and child is not parent.test)
        or isinstance(parent, ast.ExceptHandler | ast.match_case)
        or (isinstance(parent, ast.Try) and child in parent.orelse)
        for parent, child in site.enclosing(beyond_scope=True)
    )


def is_dormant(site: CodeSite[ast.AST]) -> bool:
    """Return whether ComfyUI never runs the code, as it is only for type checkers or for use as a script."""
    return any(
        isinstance(parent, ast.If) and is_false_in_comfyui(parent.test) and child in parent.body
        for parent, child in site.enclosing(beyond_scope=True)
    )


def is_false_in_comfyui(test: ast.expr) -> bool:
    """Return whether a condition is always false on import, like `__name__ == "__main__"`."""
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
        sides = [test.left, test.comparators[0]]
        return "__name__" in map(last_name, sides) and "__main__" in map(text_of, sides)
    return last_name(test) == "TYPE_CHECKING" or (isinstance(test, ast.Constant) and not test.value)
