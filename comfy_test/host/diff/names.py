"""The names that a text holds, and those that a distribution goes by. All are in canonical form."""

from __future__ import annotations

import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from comfy_test.analysis.distributions import DISTRIBUTIONS

_WORD = re.compile(r"(?<![\w./\\-])[A-Za-z_][\w-]*(?:\.[A-Za-z_][\w-]*)*")
_AS_CODE = re.compile(r"""['"`(\[]|[=<>~!]=|[<>]\d| v?\d+\.\d""")
_FILE = re.compile(r"\.(py|m?js|json|txt|toml|log|png)$")
_INSTALLED = re.compile(r"(?:site|dist)-packages[/\\](\w+)(?:[/\\](\w+))?")
_DRESSING = re.compile(r"^python-|^py(?=...)-?|(-(python|py|headless|contrib|gpu|cpu|core|binary|nightly|torch))+$")


def spellings(distribution: str) -> set[str]:
    name = canonicalize_name(distribution)
    modules = (module for module, known in DISTRIBUTIONS.items() if _bare(known.partition("<")[0]) == _bare(name))
    return {name, _bare(name), name.replace("-", ""), *map(canonicalize_name, modules)}


def _bare(distribution: str) -> str:
    return _DRESSING.sub("", canonicalize_name(distribution))


def roots(module: str) -> set[str]:
    """What of a dotted name may be a distribution's: `a.b.c` gives `a` and `a-b`."""
    parts = module.split(".")
    return {canonicalize_name(parts[0]), canonicalize_name(".".join(parts[:2]))}


def words_in(text: str) -> set[str]:
    return {root for word in _words(text) for root in roots(word[0])}


def code_in(text: str) -> set[str]:
    """The words that are written as a module or a requirement is. `requests` or `click` alone may be English."""
    coded = (word[0] for word in _words(text) if "." in word[0] or _AS_CODE.match(text, word.end()))
    return {root for word in coded for root in roots(word)}


def installed_in(text: str) -> set[str]:
    """The packages whose files `text` names."""
    return {root for parts in _INSTALLED.findall(text) for root in roots(".".join(filter(None, parts)))}


def _words(text: str) -> Iterator[re.Match[str]]:
    return (word for word in _WORD.finditer(text) if not _FILE.search(word[0]))
