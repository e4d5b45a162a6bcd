"""The package stays easy to find one's way in. import-linter holds its layers, and ruff its docstrings."""

import ast
from collections import Counter
from pathlib import Path

import comfy_test

MODULES = sorted(Path(comfy_test.__file__).parent.rglob("*.py"))


def test_no_folder_has_over_twenty_modules():
    counts = Counter(module.parent for module in MODULES)

    assert {folder: count for folder, count in counts.items() if count > 20} == {}


def test_no_public_class_name_is_defined_more_than_twice():
    classes = (node for module in MODULES for node in ast.parse(module.read_bytes()).body)
    counts = Counter(node.name for node in classes if isinstance(node, ast.ClassDef) and node.name[0] != "_")

    assert {name: count for name, count in counts.items() if count > 2} == {}
