"""The warnings level, which finds likely mistakes in a pack's folder, such as model weights and absolute paths."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from comfy_test.analysis.program.guards import is_dormant
from comfy_test.analysis.program.index import CodeSite, text_of
from comfy_test.analysis.program.pack import Program, program_of
from comfy_test.analysis.rule import Hit, Rule, apply_rules, hit
from comfy_test.analysis.source import PackSource
from comfy_test.model.finding import Finding

_WEIGHTS = (".safetensors", ".ckpt", ".bin", ".pth", ".pt", ".onnx", ".gguf")
_ONE_MACHINES_PATH = re.compile(
    r"/(home|Users|root|mnt|media|Volumes)/[^/\s]|[A-Za-z]:(\\+|/)(?!(?i:Windows|Program Files|ProgramData))\w"
)
_SHOWN_NOT_USED = ("tooltip", "placeholder", "description", "help")


def check_warnings(source: PackSource) -> list[Finding]:
    """Return the warnings about model weights in the pack and about paths that exist on only one machine."""
    return apply_rules(_RULES, program_of(source))


def _weights(program: Program) -> Iterator[Hit]:
    for path in program.source.scanned:
        if path.lower().endswith(_WEIGHTS):
            size = (program.source.root / path).stat().st_size
            yield Hit(path, None, f"looks like model weights, of {size:,} bytes")


def _absolute_paths(program: Program) -> Iterator[Hit]:
    for site in program.sites(ast.Constant):
        text = text_of(site.node) or ""
        if _ONE_MACHINES_PATH.match(text) and _is_used_as_a_path(site) and not is_dormant(site):
            yield hit(site, f"names the path `{text.splitlines()[0][:80]}`")


def _is_used_as_a_path(site: CodeSite[ast.Constant]) -> bool:
    match site.file.parents[site.node]:
        case ast.Expr() | ast.Compare():
            return False
        case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first):
            return first is site.node
        case ast.keyword(arg=name):
            return name not in _SHOWN_NOT_USED
        case ast.Dict(keys=keys, values=values) if site.node in values:
            return text_of(keys[values.index(site.node)]) not in _SHOWN_NOT_USED
        case ast.Call(func=ast.Attribute(attr="get" | "post" | "put" | "delete" | "static" | "startswith") as method):
            # The other methods take a URL route, or only compare the string.
            return site.file.dotted(method) == "os.environ.get"
    return True


_RULES = (
    Rule(
        "weights",
        "warning",
        _weights,
        "Every clone and every update of the pack downloads this file.",
        "Host weights elsewhere and load them from ComfyUI's models folder, through `folder_paths`.",
    ),
    Rule(
        "abs-paths",
        "warning",
        _absolute_paths,
        "Other machines don't have that folder.",
        "Build the path from `__file__` or `folder_paths`.",
    ),
)
