"""Finds the imports that work in a lane, but fail on many users' machines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from comfy_test.analysis.imports import ImportUse, unguarded_imports
from comfy_test.analysis.requirements import all_requirements
from comfy_test.analysis.source import PackSource


class MissingModules(NamedTuple):
    """A group of modules that some users' machines lack.

    `modules` has their names, separated by spaces. `where` ends the sentence "The import fails ...".
    """

    modules: str
    where: str
    hint: str
    only_on_load: bool = False
    """Whether only an import at load time is reported. A function probably checks the system before it imports."""


_MISSING_MODULES = (
    MissingModules(
        "pkg_resources",
        "with setuptools 82 or later, or with none",
        "Use `importlib.metadata` and `packaging` instead.",
    ),
    MissingModules(
        "distutils imp asyncore asynchat smtpd",
        "on Python 3.12 or later, unless another package happens to supply it",
        "Use the replacement that Python's documentation names.",
    ),
    MissingModules(
        "aifc audioop cgi cgitb chunk crypt imghdr mailcap nntplib pipes sndhdr sunau telnetlib uu xdrlib lib2to3",
        "on Python 3.13 or later",
        "Use the replacement that Python's documentation names.",
    ),
    MissingModules(
        "tkinter turtle venv ensurepip",
        "in ComfyUI's portable build for Windows, whose Python lacks it",
        "Import it where it is needed, and catch the ImportError.",
    ),
    MissingModules(
        "fcntl pwd grp resource termios tty pty curses readline syslog triton",
        "on Windows",
        "Import it only on the systems that have it, or catch the ImportError.",
        only_on_load=True,
    ),
)


def unportable_imports(source: PackSource) -> Iterator[tuple[ImportUse, MissingModules]]:
    """Yield the first unguarded import of each module that some machines lack, unless a requirement provides it."""
    uses = sorted(unguarded_imports(source, standard=True), key=lambda use: use.in_function)
    first = {use.module: use for use in reversed(uses)}
    for missing in _MISSING_MODULES:
        for use in filter(None, map(first.get, missing.modules.split())):
            if not (missing.only_on_load and use.in_function) and not _is_provided(source, use.module):
                yield use, missing


def _is_provided(source: PackSource, module: str) -> bool:
    """Return whether one of the pack's requirements installs the module, or a backport of it."""
    names = (f"standard-{module}", f"{module}-lts", f"legacy-{module}", f"{module}-windows", f"windows-{module}")
    for line in all_requirements(source):
        if line.name == "setuptools" and module in ("distutils", "pkg_resources") and line.requirement:
            return module == "distutils" or not line.requirement.specifier.contains("999")
        if line.name in names:
            return True
    return False
