"""Finds the calls with which a pack runs pip."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from comfy_test.analysis.program.calls import calls_of
from comfy_test.analysis.program.index import CodeSite, FileIndex, argument, text_of
from comfy_test.analysis.program.pack import Program

_LAUNCHERS = frozenset(
    {f"subprocess.{name}" for name in ("run", "call", "check_call", "check_output", "Popen", "getoutput")}
    | {"os.system", "os.popen", "asyncio.create_subprocess_shell", "asyncio.create_subprocess_exec"}
)
_IN_PROCESS = frozenset({"pip.main", "pip._internal.main", "pip._internal.main.main", "pip._internal.cli.main.main"})
_PIP = re.compile(r"(.*[/\\])?pip[\d.]*(\.exe)?")
_PYTHON = re.compile(r"python[\d.]*(\.exe)?")
_READS_ONLY = frozenset({"freeze", "list", "show", "check", "config", "index", "inspect", "--version", "-V"})
_COMPUTED = "…"
_MOST_STEPS = 200


@dataclass(frozen=True)
class PipCall:
    """A call that runs pip, and whether it changes packages or only reads them."""

    site: CodeSite[ast.Call]
    installs: bool
    from_path: bool
    """Whether the call runs the first `pip` or `python` on PATH, which may not be ComfyUI's."""


def pip_calls(program: Program, files: Iterable[FileIndex]) -> Iterator[PipCall]:
    """Yield the calls in `files` that run pip: in the process, as a subprocess, or through a wrapper function."""
    wrappers = {call.scope for file in program.files.values() for call, name in file.calls() if name in _LAUNCHERS}
    for file in files:
        for call, name in file.calls():
            if name in _IN_PROCESS:
                yield PipCall(call, _READS_ONLY.isdisjoint(_command(call)), from_path=False)
            elif name in _LAUNCHERS or (wrappers and _calls_one_of(program, call, wrappers)):
                words = _command(call)
                if any(_starts_pip(words, index) for index in range(len(words))):
                    from_path = words[0] in ("pip", "pip3", "pip.exe") or bool(_PYTHON.fullmatch(words[0]))
                    yield PipCall(call, _READS_ONLY.isdisjoint(words), from_path)


def _calls_one_of(program: Program, call: CodeSite[ast.Call], functions: Iterable[ast.AST]) -> bool:
    target = call.node.func
    local = call.file.binders(target) if isinstance(target, ast.Name) else []
    return any(node in functions for node in [*local, *(site.node for site in calls_of(program).callees(call))])


def _starts_pip(words: list[str], index: int) -> bool:
    return bool(_PIP.fullmatch(words[index])) and (index == 0 or words[index - 1] in ("-m", "uv", "&&", ";"))


def _command(call: CodeSite[ast.Call]) -> list[str]:
    given = [*call.node.args, argument(call.node, None, "args")]
    return list(islice(_words(call.file, [part for part in given if part]), _MOST_STEPS))


def _words(file: FileIndex, parts: list[ast.expr]) -> Iterator[str]:
    stack = parts[::-1]
    followed: set[str] = set()
    for _ in range(_MOST_STEPS):
        if not stack:
            return
        node = stack.pop()
        if (text := text_of(node)) is not None:
            yield from (word.strip("\"'") for word in text.split())
        elif isinstance(node, ast.Name) and node.id not in followed and (values := file.assigned(node)):
            followed.add(node.id)
            stack += reversed(values)
        elif inner := _pieces(file, node):
            stack += reversed(inner)
        else:
            yield _COMPUTED


def _pieces(file: FileIndex, node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.List(elts=pieces) | ast.Tuple(elts=pieces) | ast.JoinedStr(values=pieces):
            return pieces
        case ast.BinOp(left=left, right=right):
            return [left, right]
        case ast.Starred(value=piece) | ast.FormattedValue(value=piece) | ast.IfExp(body=piece):
            return [piece]
        case ast.Call(func=ast.Attribute(value=text, attr="split" | "format" | "join"), args=arguments):
            return arguments if file.dotted(text) in ("shlex", "os.path") else [text, *arguments]
    return []
