"""Finds a pack's own pytest tests, the arguments that run them, and the packages that they need."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from comfy_test.analysis.requirements import parse_requirement
from comfy_test.analysis.source import MAX_PYTHON_BYTES, PackSource

_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_TEST_DEF = re.compile(r"^(async )?def test|^class Test|^class \w+\(.*TestCase", re.MULTILINE)
_CONFIGS = ("pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_SECTION = re.compile(r"^\s*\[(tool[.:])?pytest\b", re.MULTILINE)
_FOR_TESTS, _FOR_DEVELOPERS = ("test", "tests", "testing"), ("dev", "develop", "development")


def files_with_tests(source: PackSource, submodules: Collection[str]) -> list[str]:
    """Return the files in which pytest would find a test, except those of submodules and of scenario packs."""
    scenarios = [path.removesuffix("scenarios.toml") for path in source.files if path.endswith("/scenarios.toml")]
    others = (*scenarios, *(f"{path}/" for path in submodules))
    named = (path for path in source.scanned if _TEST_FILE.fullmatch(path) and not path.startswith(others))
    return [path for path in named if source.size(path) <= MAX_PYTHON_BYTES and _TEST_DEF.search(source.text(path))]


def paths_to_collect(source: PackSource, files: Collection[str]) -> list[str]:
    """Return the top-level folders that hold `files`, as arguments for pytest.

    The list is empty if the pack sets `testpaths`, because pytest then knows where to look.
    """
    if any(
        re.search(r"^\s*testpaths\s*=", source.text(name), re.MULTILINE) for name in _CONFIGS if name in source.files
    ):
        return []
    return sorted({f"./{PurePosixPath(path).parts[0]}" for path in files})


def has_pytest_config(source: PackSource) -> bool:
    """Return whether the pack's root has a pytest config. Without one, pytest would use ComfyUI's config."""
    sections = (_SECTION.search(source.text(name)) or "pytest" in name for name in _CONFIGS if name in source.files)
    return any(sections)


def packages_for_tests(source: PackSource) -> list[str]:
    """Return the arguments of `pip install` for the pack's test requirements.

    If the pack declares none, its development requirements are used.
    """
    for names in (_FOR_TESTS, _FOR_DEVELOPERS):
        files = [part for path in source.scanned if _is_requirements_for(path, names) for part in ("-r", path)]
        if declared := [*(line for name in names for line in _declared_as(source, name, ())), *files]:
            return declared
    return []


def _is_requirements_for(path: str, names: Collection[str]) -> bool:
    """Return whether a path is like `requirements-test.txt`, `dev_requirements.txt` or `tests/requirements.txt`."""
    words = set(re.split(r"[-_./]", path.lower().removesuffix(".txt")))
    return path.endswith(".txt") and "requirements" in words and len(words) > 1 and words <= {"requirements", *names}


def _declared_as(source: PackSource, name: str, visited: tuple[str, ...]) -> Iterator[str]:
    """Yield the requirements of the extra and the dependency group called `name`, and of all that they include."""
    tables = (source.setting("project", "optional-dependencies", name), source.setting("dependency-groups", name))
    for entry in (entry for table in tables if isinstance(table, list) and name not in visited for entry in table):
        if isinstance(entry, dict):
            yield from _declared_as(source, str(entry.get("include-group")), (*visited, name))
        elif requirement := parse_requirement(str(entry)):
            if canonicalize_name(requirement.name) != canonicalize_name(source.project_name or ""):
                yield str(entry)
            else:
                yield from (
                    line for extra in requirement.extras for line in _declared_as(source, extra, (*visited, name))
                )
