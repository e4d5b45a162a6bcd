"""Works out a route's parameters from its handler's source, and makes the requests to try on it."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from comfy_test.runner.server.kit_client import Route
from comfy_test.runner.session import Session

_IN_THE_PATH = re.compile(r"\{(\w+)[^}]*\}")
_MOST_NAMES = 8
_USUAL = {"type": "output", "subfolder": ""}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_AN_UPLOAD = re.compile(r"^(file|image|upload|video|audio)$")


@dataclass(frozen=True)
class RouteCall:
    """One request to a route, with a value for some of its parameters."""

    route: Route
    values: dict[str, Any]
    is_form: bool = False

    def request(self) -> dict[str, Any]:
        """Return the arguments of `requests.request`. A value goes everywhere that the handler might look for it."""
        path = _IN_THE_PATH.sub(lambda name: quote(str(self.values.get(name[1], "sample")), safe=""), self.route.path)
        method = "GET" if self.route.method == "*" else self.route.method
        asked: dict[str, Any] = {"method": method, "url": path, "params": self.values}
        if method == "GET":
            return asked
        if not self.is_form:
            return asked | {"json": self.values}
        parts = {
            name: (str(v), b"sample") if _AN_UPLOAD.match(name) else (None, str(v)) for name, v in self.values.items()
        }
        return asked | {"files": parts}

    def __str__(self) -> str:
        return f"{self.route.method} {self.route.path} with {json.dumps(self.values)}"


class Parameters:
    """The names that a route's handler looks up in its request, and the calls that give them values."""

    def __init__(self, session: Session, route: Route) -> None:
        self._route = route
        code = _code_of(session, route)
        looked_up = (name for function in code for name in _keys_in(function))
        self.names = list(dict.fromkeys([*_IN_THE_PATH.findall(route.path), *looked_up]))[:_MOST_NAMES]
        source = "\n".join(ast.unparse(statement) for function in code for statement in function.body)
        self._is_form = bool(re.search(r"\.(post|multipart)\(\)", source))
        self.reads_request = bool(self.names or re.search(r"\.(json|text|read|post|multipart)\(\)|\.query", source))

    def ordinary(self) -> Iterator[RouteCall]:
        """Yield a call with no values, and calls with the wrong values that a user or a script may send."""
        yield RouteCall(self._route, {}, self._is_form)
        for value in ("sample", "", 1) if self.names else ():
            yield RouteCall(self._route, dict.fromkeys(self.names, value), self._is_form)

    def with_paths(self, paths: Sequence[str]) -> Iterator[RouteCall]:
        """Yield calls that give each path to each parameter in turn, with plain values for the others or none."""
        plain = {name: _USUAL.get(name, "sample") for name in self.names}
        for path in paths:
            for name in self.names:
                yield RouteCall(self._route, plain | {name: path}, self._is_form)
                if len(self.names) > 1:
                    yield RouteCall(self._route, {name: path}, self._is_form)
            # A route may take a folder and a file's name apart.
            folder, _, file = path.rpartition("/")
            for name in self.names if len(self.names) > 1 and "." in file else ():
                others = {other: _USUAL.get(other) or file for other in self.names}
                yield RouteCall(self._route, others | {name: folder}, self._is_form)


def _code_of(session: Session, route: Route) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    """Return a route's handler, and the functions of its file that it hands the request to."""
    tree = session.source.parsed.get(session.in_pack(route.file) or "")
    functions = (
        [each for each in ast.walk(tree) if isinstance(each, _FUNCTIONS)] if isinstance(tree, ast.Module) else []
    )
    handlers = [each for each in functions if min(one.lineno for one in (each, *each.decorator_list)) == route.line]
    calls = (each for handler in handlers for each in ast.walk(handler) if isinstance(each, ast.Call))
    given = (each for each in calls if any(re.search("req|query|data|body", ast.unparse(one)) for one in each.args))
    called = {ast.unparse(each.func).rpartition(".")[2] for each in given}
    return [*handlers, *(each for each in functions if each.name in called)]


def _keys_in(function: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[str]:
    for each in (part for statement in function.body for part in ast.walk(statement)):
        match each:
            case ast.Subscript(slice=ast.Constant(str(key)), ctx=ast.Load()):
                yield key
            case ast.Call(func=ast.Attribute(attr="get" | "getone" | "pop"), args=[ast.Constant(str(key)), *_]):
                yield key
