"""The syntax level, which reports source that Python can't compile as an error, and gives advice on the rest."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from pathlib import PurePosixPath

import tomli

from comfy_test.analysis.advice import ADVICE
from comfy_test.analysis.dependencies import check_dependency_files
from comfy_test.analysis.program.pack import program_of
from comfy_test.analysis.rule import apply_rules
from comfy_test.analysis.source import MAX_PYTHON_BYTES, PackSource
from comfy_test.model.finding import Finding, finding


def check_syntax(source: PackSource) -> list[Finding]:
    """Return the findings about the pack's Python syntax, its dependency files and its portability."""
    return [
        *_python_errors(source),
        *_pyproject_errors(source),
        *check_dependency_files(source),
        *apply_rules(ADVICE, program_of(source)),
    ]


def _python_errors(source: PackSource) -> Iterator[Finding]:
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    for path in source.scanned:
        if path.endswith(".py") and source.size(path) > MAX_PYTHON_BYTES:
            message = f"{path} is over {MAX_PYTHON_BYTES >> 20} MiB, so no static rule has read it."
            hint = "If the file holds data, move the data to a data file, which also loads faster."
            yield finding("note", "file-too-large", message, hint, file=path)
        elif path.endswith(".py") and (error := _compile((source.root / path).read_bytes())):
            is_script = "scripts" in PurePosixPath(path).parent.parts
            place = f"{path}:{error.lineno}" if error.lineno else path
            yield finding(
                "warning" if is_script else "error",
                "syntax-error",
                f"{python} can't compile {place}: {error.msg}",
                "Correct the line and save the file as UTF-8. If it needs a newer Python, test with that version.",
                file=path,
                line=error.lineno or None,
                detail=(error.text or "").strip()[:200] or None,
            )


def _compile(code: bytes) -> SyntaxError | None:
    """Return the SyntaxError that importing the code would raise, or None.

    Parsing alone misses some errors, such as a `return` outside a function.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(code, "<pack>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    # Null bytes (before Python 3.12) and very deep nesting raise these.
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error) or "the code is nested too deeply")
    return None


def _pyproject_errors(source: PackSource) -> Iterator[Finding]:
    if "pyproject.toml" not in source.files:
        return
    try:
        tomli.loads(source.text("pyproject.toml"))
    except (tomli.TOMLDecodeError, RecursionError) as error:
        message = f"pyproject.toml is not valid TOML: {error}"
        hint = "Correct the file. The pack loads without it, but can't be published to the registry."
        yield finding(
            "warning", "syntax-error", message, hint, file="pyproject.toml", line=getattr(error, "lineno", None)
        )
