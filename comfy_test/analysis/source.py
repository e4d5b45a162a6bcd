"""Gives the static rules access to a pack's files."""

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
WEIGHTS = (".safetensors", ".sft", ".ckpt", ".bin", ".pth", ".pt", ".onnx", ".gguf")
MAX_PYTHON_BYTES = 2 * 2**20
"""The size of the largest Python file that is parsed. Parsing can take 200 times that in memory."""


@dataclass(frozen=True)
class PythonFile:
    """A Python file of the pack that parses, with its syntax tree."""

    path: str
    tree: ast.Module


class PackSource:
    """The files of a pack. Each Python file and pyproject.toml is parsed once, when it is first needed."""

    def __init__(self, root: Path, files: Iterable[str]) -> None:
        """Take the pack's regular files as paths relative to `root`, with forward slashes."""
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
        """The syntax tree of each scanned Python file, or the error that prevented parsing it."""
        return {path: _parse(self.root / path) for path in self.scanned if path.endswith(".py")}

    @cached_property
    def python(self) -> list[PythonFile]:
        """The Python files that parse, except those in `scripts` folders, which ComfyUI doesn't load."""
        return [
            PythonFile(path, tree)
            for path, tree in self.parsed.items()
            if isinstance(tree, ast.Module) and "scripts" not in PurePosixPath(path).parent.parts
        ]

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        """The content of pyproject.toml. It is empty if the file is absent, or invalid as `syntax` reports."""
        try:
            return tomli.loads(self.text("pyproject.toml"))
        except (OSError, tomli.TOMLDecodeError, RecursionError):
            return {}

    def setting(self, *keys: str) -> object:
        """Return the value under these nested keys of pyproject.toml, or None if there is no such value."""
        value: object = self.pyproject
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def project_name(self) -> str | None:
        """The `name` under [project] in pyproject.toml, or None if it has none."""
        return name if isinstance(name := self.setting("project", "name"), str) else None

    def size(self, path: str) -> int:
        """Return the size of one of the pack's files in bytes."""
        return (self.root / path).stat().st_size

    def text(self, path: str) -> str:
        """Read one of the pack's files as UTF-8, without a BOM and with invalid bytes replaced."""
        return (self.root / path).read_text("utf-8-sig", errors="replace")

    def scripts_naming(self, node: str) -> list[str]:
        """Return the pack's JavaScript files that spell a node's id."""
        return [path for path in self.scanned if path.endswith(".js") and node in self.text(path)]


def _parse(file: Path) -> ast.Module | SyntaxError:
    if file.stat().st_size > MAX_PYTHON_BYTES:
        return SyntaxError("the file is too large to parse")
    try:
        with warnings.catch_warnings():
            # Warnings about the pack's invalid escape sequences would only be noise here.
            warnings.simplefilter("ignore")
            return ast.parse(file.read_bytes())
    except SyntaxError as error:
        return error
    # Null bytes (before Python 3.12) and very deep nesting raise these.
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error))
