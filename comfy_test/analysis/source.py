"""A pack's files, as the static rules see them."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import tomli

_NOT_THE_PACKS = frozenset({"__pycache__", "venv", "node_modules", "site-packages", "lib", "Lib"})
MAX_PYTHON_BYTES = 2 * 2**20
"""Parsing can take two hundred times a file's size in memory."""


@dataclass(frozen=True)
class PythonFile:
    path: str
    tree: ast.Module


class PackSource:
    def __init__(self, root: Path, files: Iterable[str]) -> None:
        """`files` are the pack's regular files: paths from `root`, with forward slashes."""
        self.root = root
        self.files = sorted(files)

    @cached_property
    def scanned(self) -> list[str]:
        """The files that rules look at: all but those in hidden, environment and vendor folders."""
        return [
            path
            for path in self.files
            if not any(
                folder.startswith((".", "_env_")) or folder in _NOT_THE_PACKS
                for folder in PurePosixPath(path).parent.parts
            )
        ]

    @cached_property
    def parsed(self) -> dict[str, ast.Module | SyntaxError]:
        """Each scanned Python file's tree, or why it has none."""
        return {path: _parse(self.root / path) for path in self.scanned if path.endswith(".py")}

    @cached_property
    def python(self) -> list[PythonFile]:
        """The Python files that parse, less those in `scripts` folders, which ComfyUI doesn't load."""
        return [
            PythonFile(path, tree)
            for path, tree in self.parsed.items()
            if isinstance(tree, ast.Module) and "scripts" not in PurePosixPath(path).parent.parts
        ]

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        """Empty if the file is absent or is not TOML; the syntax level reports the latter."""
        try:
            return tomli.loads(self.text("pyproject.toml"))
        except (OSError, tomli.TOMLDecodeError, RecursionError):
            return {}

    def setting(self, *keys: str) -> object:
        """The value under those keys of pyproject.toml. None if it is absent, or one of them is no table."""
        value: object = self.pyproject
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def project_name(self) -> str | None:
        return name if isinstance(name := self.setting("project", "name"), str) else None

    def size(self, path: str) -> int:
        return (self.root / path).stat().st_size

    def text(self, path: str) -> str:
        return (self.root / path).read_text("utf-8-sig", errors="replace")


def _parse(file: Path) -> ast.Module | SyntaxError:
    if file.stat().st_size > MAX_PYTHON_BYTES:
        return SyntaxError("the file is too large to parse")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Invalid escape sequences are the pack's to hear about, not ours.
            return ast.parse(file.read_bytes())
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:  # Null bytes before Python 3.12; endless nesting.
        return SyntaxError(str(error))
