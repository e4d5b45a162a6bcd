"""Finds the nodes that a pack defines but that ComfyUI did not get."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from comfy_test.model.codes import Code
from comfy_test.model.finding import batches, counted, listed
from comfy_test.runner.diagnosis.exceptions import Cause, explained, missing_module
from comfy_test.runner.observations import NodeClass, PackLoaded, Raised
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Effect, Evidence

_NEVER_PLANNED = ("SyntaxError", "IndentationError", "NameError")
_COMMENTED_ENTRY = re.compile(r"""^\s*#\s*(["'].*["']\s*:.*|[\w.]+,?\s*)$""", re.MULTILINE)
_RETIRED = re.compile(r"^_|Deprecated|Legacy|Old$|Template|Example|Test(?![a-z])")
_REGISTERS = re.compile(r"CLASS_MAPPINGS|NODES_LIST|comfy_entrypoint")


@dataclass(frozen=True)
class _Loss:
    raised: Raised
    classes: tuple[str, ...]
    guard: ast.Try | None
    in_loop: bool


def judge_registration(session: Session, pack: PackLoaded, has_scripts: bool, log: Sequence[str]) -> Iterator[Evidence]:
    """Yield the evidence for nodes lost to a caught exception, for unregistered nodes, and for a pack with no node."""
    losses = list(_losses(session, pack))
    alike: dict[tuple[object, Effect], list[_Loss]] = {}
    for loss in losses:  # One absent package is one cause, however many files import it.
        effect = _effect(loss, log) if pack.nodes else "stopped"
        if effect == "stopped" and pack.nodes and _imports_an_absent_own_module(session, loss):
            effect = "handled"
        alike.setdefault((missing_module(loss.raised) or loss, effect), []).append(loss)
    for (_, effect), same in alike.items():
        classes = tuple(name for loss in same for name in loss.classes)
        yield _loss_finding(session, pack, replace(same[0], classes=classes), effect)
    if not (pack.nodes or losses or pack.clashes):
        if pack.entrypoint_ignored:
            message = "No node registered: NODE_CLASS_MAPPINGS is there, so ComfyUI never calls comfy_entrypoint."
            yield Evidence("no-nodes", message, "Remove the empty NODE_CLASS_MAPPINGS.", file="__init__.py")
        elif not has_scripts:
            yield _nothing_registered(session, pack)
    lost = {name for loss in losses for name in (*loss.classes, *_named_in(loss.guard))}
    yield from _unregistered(session, pack, lost)


def is_meant_to_have_no_node(session: Session, pack: PackLoaded) -> bool:
    """Return whether the pack changes ComfyUI as it loads, and its source defines no node."""
    does_else = pack.routes or pack.patches or pack.state or "prestartup_script.py" in session.source.files
    texts = (session.source.text(path) for path in session.source.scanned if path.endswith(".py"))
    return (
        bool(does_else) and not pack.nodes and not any(re.search("INPUT_TYPES|define_schema", text) for text in texts)
    )


def _nothing_registered(session: Session, pack: PackLoaded) -> Evidence:
    for raised in pack.swallowed:
        if raised.frames and session.in_pack(raised.frames[0].file):
            otherwise: Cause = ("no-nodes", "Don't catch the exception, or at least print it.")
            found = explained(session, raised, "No node registered, and this was swallowed", otherwise)
            return replace(found, code="swallowed-registration")
    does_else = bool(pack.routes or pack.patches) and not pack.unregistered
    effect: Effect | None = (
        "harmless" if is_meant_to_have_no_node(session, pack) else "tolerated" if does_else else None
    )
    message = "The pack loads, but registers no node and has no script."
    hint = "List its node classes in NODE_CLASS_MAPPINGS in __init__.py."
    return Evidence("no-nodes", message, hint, file="__init__.py", effect=effect)


def _unregistered(session: Session, pack: PackLoaded, lost: set[str]) -> Iterator[Evidence]:
    classes = [cls for cls in pack.unregistered if cls.class_name not in lost]
    if not classes:
        return
    texts = [session.source.text(path) for path in session.source.scanned if path.endswith(".py")]
    switched = {name for file in session.source.python for name in _registered_on_a_condition(file.tree)}
    called = {name for file in session.source.python for name in _used_as_helpers(file.tree)}
    commented_out = {
        name for text in texts for line in _COMMENTED_ENTRY.findall(text) for name in re.findall(r"\w+", line)
    }

    def on_purpose(cls: NodeClass) -> bool:
        """Return whether a class seems to be left out on purpose.

        That is so if its entry is commented out or conditional, the pack's code calls it, another class has its id, or
        its name says "retired".
        """
        left_out = {*commented_out, *switched, *called, *pack.nodes}
        return cls.class_name in left_out or bool(_RETIRED.search(cls.class_name))

    groups: dict[Effect | None, dict[str, NodeClass]] = {}
    for cls in classes:
        groups.setdefault("harmless" if on_purpose(cls) else None, {})[cls.listed_as or cls.class_name] = cls
    for effect, group in groups.items():
        for names in batches(group, session.job.config.ignore):
            message = f"Defined as a node, but not registered: {listed(names)}."
            hint = "Add each class to the NODE_CLASS_MAPPINGS that __init__.py exports, if users should have it."
            node, where = names[0] if len(names) == 1 else None, session.location(group[names[0]])
            yield Evidence("node-not-registered", message, hint, node=node, effect=effect, **where)


def _registered_on_a_condition(tree: ast.Module) -> Iterator[str]:
    """Yield the names in each statement that adds to the list of nodes within an `if` or a `try`."""
    guarded = (each for guard in ast.walk(tree) if isinstance(guard, ast.If | ast.Try) for each in ast.walk(guard))
    for statement in guarded:
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr):
            parts = [each for each in ast.walk(statement) if isinstance(each, ast.Name | ast.Attribute)]
            names = [each.id if isinstance(each, ast.Name) else each.attr for each in parts]
            yield from names if any(map(_REGISTERS.search, names)) else ()


def _used_as_helpers(tree: ast.Module) -> Iterator[str]:
    """Yield the names that the methods of a file's classes call, as a node does that hands its work to another."""
    for owner in ast.walk(tree):
        if isinstance(owner, ast.ClassDef) and not owner.name.startswith("Test"):
            calls = (each for each in ast.walk(owner) if isinstance(each, ast.Call))
            yield from {ast.unparse(each.func).rpartition(".")[2] for each in calls} - {owner.name}


def _named_in(guard: ast.Try | None) -> Iterator[str]:
    """Yield the names in a `try` statement, which may have defined classes and failed before it registered them."""
    for node in ast.walk(guard) if guard else ():
        if isinstance(node, ast.Name | ast.alias):
            yield node.id if isinstance(node, ast.Name) else node.name


def _losses(session: Session, pack: PackLoaded) -> Iterator[_Loss]:
    registered = {cls.class_name for cls in pack.nodes.values()}
    for raised in pack.swallowed:
        catcher = raised.frames[0] if raised.frames else None
        tree = _tree(session, catcher.file) if catcher else None
        if catcher is None or tree is None:
            continue
        around = [node for node in ast.walk(tree) if _holds(node, catcher.line)]
        guard = next(
            (node for node in reversed(around) if isinstance(node, ast.Try) and _in_body(node, catcher.line)), None
        )
        # The skipped code is each module whose import the exception ended, and the body of the `try`.
        aborted = [_tree(session, frame.file) for frame in raised.frames[1:] if frame.name == "<module>"]
        skipped: list[ast.AST] = [*filter(None, aborted), *(guard.body if guard else ())]
        found = list(_node_classes(skipped))
        classes = tuple(name for name in found if name not in registered)
        tries_another_way = guard and any(
            isinstance(node, ast.Import | ast.ImportFrom) and _REGISTERS.search(ast.unparse(node))
            for handler in guard.handlers
            for node in ast.walk(handler)
        )
        is_import = raised.type in ("ImportError", "ModuleNotFoundError") or any(aborted)
        registers = is_import and not found and any(_REGISTERS.search(ast.unparse(node)) for node in skipped)
        if classes or (registers and not tries_another_way):
            registered.update(classes)
            in_loop = any(isinstance(node, ast.For | ast.While) for node in around) or not _imports_by_name(guard)
            yield _Loss(raised, classes, guard, in_loop)


def _loss_finding(session: Session, pack: PackLoaded, loss: _Loss, effect: Effect) -> Evidence:
    what = f"{counted(len(loss.classes), 'node')} ({listed(loss.classes)})" if loss.classes else "some nodes"
    lead = f"The pack caught an exception while loading, and lost {what}"
    found = explained(session, loss.raised, lead, ("import-failed", "Fix the code that raised the exception."))
    hint = found.hint if effect != "stopped" else f"{found.hint} If these nodes are optional, log the word `optional`."
    code: Code = "partial-registration" if pack.nodes else "swallowed-registration"
    return replace(found, code=code, effect=effect, hint=hint, cause=(code, found.cause, loss.classes))


def _effect(loss: _Loss, log: Sequence[str]) -> Effect:
    """Return what the loss of nodes means, going by how far the pack planned for it.

    It is harmless if the pack calls them optional, or catches only import errors and logs that. It is handled if the
    pack catches more and logs that. Otherwise the exception has stopped their import.
    """
    if loss.raised.type in _NEVER_PLANNED:
        return "stopped"
    handlers = loss.guard.handlers if loss.guard else []
    speaks = any(isinstance(node, ast.Call) for handler in handlers for node in ast.walk(handler))
    subjects = {PurePosixPath(frame.file).stem for frame in loss.raised.frames[1:]} - {"__init__"}
    subjects |= set(re.findall(r"'([\w.]+)'", loss.raised.message)) | set(loss.classes)
    about_it = [line for line in log if any(subject in line for subject in subjects)]
    words = " ".join([*about_it, *(ast.unparse(handler) for handler in handlers if speaks)])
    if re.search(r"\boptional\b", words, re.IGNORECASE):
        return "harmless"
    if loss.in_loop or not speaks:
        return "stopped"
    expected = all(h.type and re.search("Import|ModuleNotFound", ast.unparse(h.type)) for h in handlers)
    return "harmless" if expected else "handled"


def _imports_an_absent_own_module(session: Session, loss: _Loss) -> bool:
    """Return whether the failed import is a relative one of a module that is nowhere in the pack's source."""
    name = loss.raised.message.rstrip("'").rpartition(".")[2]
    imports = (each for each in (loss.guard.body if loss.guard else ()) if isinstance(each, ast.ImportFrom))
    if loss.classes or not any(each.level and name in (each.module or "").split(".") for each in imports):
        return False
    parts = (part for file in (*session.job.pack.files, *session.job.registry.left_out) for part in file.split("/"))
    return name.casefold() not in {PurePosixPath(part).stem.casefold() for part in parts}


def _imports_by_name(guard: ast.Try | None) -> bool:
    return guard is not None and any(
        isinstance(n, ast.Import | ast.ImportFrom) for s in guard.body for n in ast.walk(s)
    )


def _node_classes(trees: Iterable[ast.AST]) -> Iterator[str]:
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.ClassDef) and any(
            isinstance(member, ast.FunctionDef) and member.name in ("INPUT_TYPES", "define_schema")
            for member in node.body
        ):
            yield node.name


def _tree(session: Session, file: str) -> ast.Module | None:
    """Return the syntax tree of a pack's file, or None for any other file.

    A file that doesn't parse gives a tree with only the name NODE_CLASS_MAPPINGS if it seems to define nodes.
    """
    path = session.in_pack(file)
    if path is None or path not in session.source.files:
        return None
    parsed = session.source.parsed.get(path)
    if isinstance(parsed, SyntaxError):
        return ast.parse("NODE_CLASS_MAPPINGS" if "INPUT_TYPES" in session.source.text(path) else "")
    return parsed


def _holds(node: ast.AST, line: int) -> bool:
    return isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or node.lineno)


def _in_body(guard: ast.Try, line: int) -> bool:
    return any(_holds(statement, line) for statement in guard.body)
