"""Follows strings, lists and dicts through a pack's statements, taking every branch. No pack code runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from comfy_test.analysis.node_mappings.builtins import call_builtin, call_method, concatenate, operate
from comfy_test.analysis.node_mappings.values import (
    UNKNOWN,
    Class,
    Frame,
    Function,
    Module,
    either,
    items_of,
    key_of,
    table_of,
)
from comfy_test.analysis.program.guards import is_false_in_comfyui
from comfy_test.analysis.program.index import last_name
from comfy_test.analysis.program.modules import Parts
from comfy_test.analysis.program.pack import MAPPINGS, Program

_MOST_STEPS = 500_000
_DEEPEST_CALL = 6


class TooComplexError(Exception):
    """Raised when tracing a pack takes more steps than the limit allows."""


class Tracer:
    """An abstract interpreter for a pack's Python, which knows only strings, lists, dicts, classes and functions."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._frames: dict[str, Frame] = {}
        self._steps = 0
        self._calling: list[ast.AST] = []
        self.visited: set[ast.stmt] = set()
        self.classes: list[Class] = []

    def load(self, path: str) -> Frame:
        """Trace a file once, as an import would run it, and return the names that it defines."""
        if path not in self._frames:
            self._frames[path] = Frame(path)
            self._run(self._program.files[path].tree.body, self._frames[path])
        return self._frames[path]

    def call(
        self, target: object, arguments: Sequence[object] = (), named: dict[object, object] | None = None
    ) -> object:
        """Trace a call of one of the pack's functions and return its result. A class stands for its instance."""
        if isinstance(target, Class):
            return target
        if not isinstance(target, Function) or target.node in self._calling or len(self._calling) > _DEEPEST_CALL:
            return UNKNOWN
        signature, frame = target.node.args, target.frame.inner()
        positional = [given.arg for given in signature.posonlyargs + signature.args]
        if target.owner and positional[:1] in (["self"], ["cls"], ["s"]):
            arguments = [target.owner, *arguments]
        frame.names.update({node.arg: UNKNOWN for node in ast.walk(signature) if isinstance(node, ast.arg)})
        for name, default in zip(reversed(positional), reversed(signature.defaults), strict=False):
            frame.names[name] = self._value(default, target.frame)
        frame.names.update(zip(positional, arguments, strict=False))
        frame.names.update({name: value for name, value in (named or {}).items() if isinstance(name, str)})
        self._calling.append(target.node)
        self._run(target.node.body, frame)
        self._calling.pop()
        result: object = None if frame.returned else UNKNOWN
        for value in frame.returned:
            result = either(result, value)
        return result

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise TooComplexError

    def _run(self, statements: list[ast.stmt], frame: Frame) -> None:
        for statement in statements:
            self._spend(1)
            self.visited.add(statement)
            self._step(statement, frame)

    def _step(self, statement: ast.stmt, frame: Frame) -> None:
        match statement:
            case ast.Assign(targets=targets, value=expression):
                value = self._value(expression, frame)
                for target in targets:
                    self._assign(target, value, frame)
            case ast.AnnAssign(target=target, value=ast.expr() as expression):
                self._assign(target, self._value(expression, frame), frame)
            case ast.AugAssign(target=target, op=operator, value=expression):
                old, value = self._value(target, frame), self._value(expression, frame)
                if isinstance(old, dict | list):
                    call_method(old, "update" if isinstance(old, dict) else "extend", [value], {})
                else:
                    self._assign(target, operate(operator, old, value), frame)
            case ast.Expr(value=expression):
                self._value(expression, frame)
            case ast.Return(value=ast.expr() as expression):
                frame.returned.append(self._value(expression, frame))
            case ast.If():
                self._branch(statement, frame)
            case ast.For(target=target, iter=expression, body=body):
                for item in items_of(self._value(expression, frame)):
                    self._assign(target, item, frame)
                    self._run(body, frame)
            case ast.Try():  # Handlers hold fallbacks, such as an empty mapping, for a pack that failed to load.
                self._run(statement.body + statement.orelse + statement.finalbody, frame)
            case ast.With(body=body):
                self._run(body, frame)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                frame.names[name] = Function(statement, frame)
            case ast.ClassDef():
                self._define(statement, frame)
            case ast.Import() | ast.ImportFrom():
                self._import(statement, frame)

    def _branch(self, statement: ast.If, frame: Frame) -> None:
        own = frame.names.maps[0]
        self._spend(len(own) // 20)
        before = dict(own)
        self._run([] if is_false_in_comfyui(statement.test) else statement.body, frame)
        if_true = dict(own)
        own.clear()
        own.update(before)
        self._run(statement.orelse, frame)
        own.update({name: either(value, own.get(name)) for name, value in if_true.items()})

    def _define(self, statement: ast.ClassDef, frame: Frame) -> None:
        body = frame.inner()
        self._run(statement.body, body)
        bases = [base for node in statement.bases if isinstance(base := self._value(node, frame), Class)]
        defined = frame.names[statement.name] = Class(statement.name, bases, dict(body.names.maps[0]))
        self.classes.append(defined)
        for decorator in statement.decorator_list:  # A decorator may be what registers the class.
            self.call(self._value(decorator, frame), [defined])

    def _import(self, statement: ast.Import | ast.ImportFrom, frame: Frame) -> None:
        modules = self._program.modules
        for path in modules.loaded_by(frame.path, statement):
            if path in self._program.files:
                self.load(path)
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                place = modules.locate(frame.path, 0, name)
                frame.names[alias.asname or name] = UNKNOWN if place is None else Module(place)
            elif (place := modules.locate(frame.path, statement.level, statement.module)) is None:
                frame.names[alias.asname or alias.name] = UNKNOWN
            elif alias.name == "*":
                frame.names.update(self._names_in(place))
                # The file was not scanned, so it may define anything.
                if modules.file_of(place) not in self._program.files:
                    frame.names.setdefault(MAPPINGS, UNKNOWN)
            else:
                frame.names[alias.asname or alias.name] = self._attribute(Module(place), alias.name)

    def _names_in(self, module: Parts) -> dict[str, object]:
        frame = self._frames.get(self._program.modules.file_of(module) or "")
        return dict(frame.names.maps[0]) if frame else {}

    def _assign(self, target: ast.expr, value: object, frame: Frame) -> None:
        match target:
            case ast.Name(id=name):
                frame.names[name] = value
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                values = value if isinstance(value, list) and len(value) == len(targets) else [UNKNOWN] * len(targets)
                for inner, item in zip(targets, values, strict=True):
                    self._assign(inner, item, frame)
            case ast.Subscript(value=owner, slice=key) if isinstance(table := self._value(owner, frame), dict):
                table[key_of(self._value(key, frame))] = value

    def _attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, Module):
            return self._names_in(owner.place).get(name, Module((*owner.place, name)))
        if isinstance(owner, Class):
            return owner.attribute(name)
        # This reads the `value` of an enum's member.
        return owner if name == "value" and isinstance(owner, str) else UNKNOWN

    def _value(self, node: ast.expr, frame: Frame) -> object:
        value = self._evaluate(node, frame)
        self._spend(1 + len(value) // 100 if isinstance(value, list | dict) else 1)
        return value

    def _evaluate(self, node: ast.expr, frame: Frame) -> object:
        match node:
            case ast.Constant(value=value):
                return value if value is None or isinstance(value, str) else UNKNOWN
            case ast.Name(id=name):
                return frame.names.get(name, UNKNOWN)
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self._value(owner, frame), name)
            case ast.Subscript(value=owner, slice=key) if isinstance(table := self._value(owner, frame), dict):
                return call_method(table, "get", [self._value(key, frame), UNKNOWN], {})
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return self._values(items, frame)
            case ast.Dict(keys=keys, values=values):
                return self._table([key and key_of(self._value(key, frame)) for key in keys], values, frame)
            case ast.DictComp(key=key, value=item, generators=loops):
                return {key_of(self._value(key, each)): self._value(item, each) for each in self._turns(loops, frame)}
            case ast.ListComp(elt=item, generators=loops) | ast.GeneratorExp(elt=item, generators=loops):
                return [self._value(item, each) for each in self._turns(loops, frame)]
            case ast.JoinedStr(values=pieces):
                return concatenate(self._values(pieces, frame))
            case ast.FormattedValue(value=inner, conversion=-1, format_spec=None) | ast.Await(value=inner):
                return self._value(inner, frame)
            case ast.BinOp(left=left, op=operator, right=right):
                return operate(operator, self._value(left, frame), self._value(right, frame))
            case ast.IfExp(body=first, orelse=second) | ast.BoolOp(op=ast.Or(), values=[first, second]):
                return either(self._value(first, frame), self._value(second, frame))
            case ast.Call():
                return self._result(node, frame)
        return UNKNOWN

    def _values(self, nodes: list[ast.expr], frame: Frame) -> list[object]:
        values: list[object] = []
        for node in nodes:
            is_spread = isinstance(node, ast.Starred)
            value = self._value(node.value if isinstance(node, ast.Starred) else node, frame)
            values += items_of(value) if is_spread else [value]
        return values

    def _table(self, keys: Sequence[object], nodes: list[ast.expr], frame: Frame) -> dict[object, object]:
        """Build a dict from keys and the expressions of their values. A key of None marks a `**`."""
        table: dict[object, object] = {}
        for key, value in zip(keys, self._values(nodes, frame), strict=True):
            table.update(table_of(value) if key is None else {key: value})
        return table

    def _turns(self, loops: list[ast.comprehension], frame: Frame) -> Iterator[Frame]:
        if not loops:
            yield frame
            return
        # Which items a filter lets through is not known.
        for item in [UNKNOWN] if loops[0].ifs else items_of(self._value(loops[0].iter, frame)):
            self._spend(1)
            turn = frame.inner()
            self._assign(loops[0].target, item, turn)
            yield from self._turns(loops[1:], turn)

    def _result(self, call: ast.Call, frame: Frame) -> object:
        arguments = self._values(call.args, frame)
        named = self._table([given.arg for given in call.keywords], [given.value for given in call.keywords], frame)
        if isinstance(call.func, ast.Attribute):
            receiver = self._value(call.func.value, frame)
            if isinstance(receiver, dict | list | str):
                return call_method(receiver, call.func.attr, arguments, named)
            target = self._attribute(receiver, call.func.attr)
        else:
            target = self._value(call.func, frame)
        if target is UNKNOWN:
            return call_builtin(last_name(call.func), arguments, named)
        return self.call(target, arguments, named)
