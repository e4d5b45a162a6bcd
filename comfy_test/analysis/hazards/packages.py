"""Rules for dependencies that overwrite each other, are not declared, or are installed into the wrong Python."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from comfy_test.analysis.dependencies import PROVIDERS, project_dependencies
from comfy_test.analysis.imports import unguarded_imports
from comfy_test.analysis.program.guards import is_caught, is_conditional
from comfy_test.analysis.program.index import CodeSite
from comfy_test.analysis.program.pack import Program
from comfy_test.analysis.program.pip import pip_calls
from comfy_test.analysis.requirements import all_requirements
from comfy_test.analysis.rule import Hit, Rule, hit

_CONTRIB_MODULES = frozenset(
    {"ximgproc", "xphoto", "xfeatures2d", "optflow", "bgsegm", "saliency", "img_hash", "dnn_superres", "face"}
    | {"legacy", "bioinspired", "quality", "intensity_transform", "wechat_qrcode", "text", "freetype"}
)


def _dist_conflict(program: Program) -> Iterator[Hit]:
    # Lines with markers are usually alternatives, one to a platform.
    lines = [line for line in all_requirements(program.source) if line.requirement and not line.requirement.marker]
    for module, providers in PROVIDERS.items():
        found = {line.name: line for line in lines if line.name in providers}
        if len(found) > 1:
            last = list(found.values())[-1]
            yield Hit(last.file, last.line, f"makes {' and '.join(map(str, found))} each install `{module}`")


def _cv2_contrib(program: Program) -> Iterator[Hit]:
    declared = {line.name for line in all_requirements(program.source)} | (
        project_dependencies(program.source) or set()
    )
    builds = [name for name in PROVIDERS["cv2"] if name in declared]
    if not builds:
        for use in unguarded_imports(program.source):
            if use.module == "cv2":
                yield Hit(use.file, use.line, "imports `cv2`, and no opencv package is declared")
    if any("contrib" in name for name in builds):
        return
    for site, name in _modules_used(program):
        if name.startswith("cv2.") and name.split(".")[1] in _CONTRIB_MODULES:
            is_optional = is_conditional(site) or is_caught(site, ("AttributeError", "ImportError"))
            yield hit(site, f"uses `{name}`, and no contrib build of opencv is declared", sure=not is_optional)


def _modules_used(program: Program) -> Iterator[tuple[CodeSite[ast.AST], str]]:
    for site in program.sites(ast.Attribute):
        if site.node.attr in _CONTRIB_MODULES:
            yield site, site.file.dotted(site.node)
    for alias in program.sites(ast.alias):
        statement = alias.file.parents[alias.node]
        package = f"{'.' * statement.level}{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
        yield alias, package + alias.node.name


def _bare_pip(program: Program) -> Iterator[Hit]:
    installers = [program.files[path] for path in program.reach(["install.py"])]
    for pip in pip_calls(program, {*program.loaded, *installers}):
        if pip.from_path:
            yield hit(pip.site, "runs the pip that is first on PATH")


RULES = (
    Rule(
        "dist-conflict",
        "warning",
        _dist_conflict,
        "These packages overwrite each other's files, and the last one installed wins.",
        "Keep only one of these packages in requirements.txt.",
    ),
    Rule(
        "cv2-contrib",
        "warning",
        _cv2_contrib,
        "The code works only if something else has installed the right opencv package.",
        "Add opencv-python-headless to requirements.txt, or opencv-contrib-python-headless for a contrib module.",
    ),
    Rule(
        "bare-pip",
        "warning",
        _bare_pip,
        "In the portable and Desktop builds, that pip belongs to another Python or does not exist.",
        'List the package in requirements.txt, or run `[sys.executable, "-m", "pip", ...]`.',
    ),
)
