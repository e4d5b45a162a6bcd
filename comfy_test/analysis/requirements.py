"""Reads a requirements file in the way that pip does, or in the way that ComfyUI-Manager does."""

from __future__ import annotations

import codecs
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from comfy_test.analysis.source import PackSource

# UTF-32 is tested first, because its little-endian byte order mark starts with that of UTF-16.
_ENCODINGS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(--[\w-]*|-\w?)[\s=]*(.*)")
_TRAILING_OPTIONS = re.compile(r"\s--[a-z].*")
_EGG = re.compile(r"[#&]egg=([A-Za-z0-9][\w.-]*)")
_OTHER_INDEX = re.compile(r"(^|\s)(-[if]|--(extra-)?index-url|--find-links)")
_SHORT = {"--requirement": "-r", "--editable": "-e", "--constraint": "-c"}


@dataclass(frozen=True)
class RequirementLine:
    """One requirement or option in a requirements file."""

    file: str
    line: int
    """The line number. For a line that is continued, it is the number of the first part."""
    text: str
    name: str | None
    """The canonical name of the package. A bare URL has a name only if it has `#egg=`."""
    requirement: Requirement | None
    """The parsed requirement, or None for an option, a bare URL or path, or an invalid line."""
    option: str | None
    """The option as it is written, except that the long forms of `-r`, `-e` and `-c` are shortened."""


def read_requirements(source: PackSource, path: str = "requirements.txt") -> list[RequirementLine]:
    """Return a requirements file's lines without blanks and comments, or nothing if the file is absent."""
    return [_parse(path, number, text) for number, text in _logical_lines(_text_of(source, path)) if text]


def as_manager_reads(source: PackSource, path: str = "requirements.txt") -> list[RequirementLine]:
    """Return a requirements file's lines as ComfyUI-Manager reads them.

    Manager does not join continued lines, and it cuts each line at its first `#`, even inside a URL.
    """
    rows = (row.partition("#")[0].strip() for row in _text_of(source, path).splitlines())
    return [_parse(path, number, text) for number, text in enumerate(rows, start=1) if text]


def all_requirements(source: PackSource) -> list[RequirementLine]:
    """Return the lines of requirements.txt, followed by those of each file of the pack that `-r` includes."""
    paths = ["requirements.txt"]
    lines: list[RequirementLine] = []
    for path in paths:
        for line in read_requirements(source, path):
            lines.append(line)
            if line.option == "-r" and (option := _OPTION.match(line.text)):
                included = posixpath.normpath(posixpath.join(posixpath.dirname(path), option[2].strip("\"'")))
                if included not in paths:
                    paths.append(included)
    return lines


def names_other_indexes(lines: Iterable[RequirementLine], env: Mapping[str, str]) -> bool:
    """Return whether the requirements or the environment name another package index or a folder of wheels.

    Unlike PyPI and its mirrors, those may replace a wheel and keep its version.
    """
    named = any(_OTHER_INDEX.search(line.text) for line in lines)
    return named or any(re.fullmatch(r"(UV|PIP)_(EXTRA_INDEX_URL|FIND_LINKS)|UV_INDEX", name) for name in env)


def parse_requirement(text: str) -> Requirement | None:
    """Parse a requirement specifier, or return None if it is not valid."""
    try:
        return Requirement(text)
    except (InvalidRequirement, RecursionError):
        return None


def _text_of(source: PackSource, path: str) -> str:
    data = (source.root / path).read_bytes() if path in source.files else b""
    return data.decode(next((name for marks, name in _ENCODINGS if data.startswith(marks)), "utf-8-sig"), "replace")


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    pieces: list[str] = []
    for number, row in enumerate([*text.splitlines(), ""], start=1):
        is_comment = row.lstrip().startswith("#")
        if row.endswith("\\") and not is_comment:
            pieces.append(row[:-1])
            continue
        yield number - len(pieces), _COMMENT.sub("", "".join(pieces) + ("" if is_comment else row)).strip()
        pieces = []


def _parse(path: str, number: int, text: str) -> RequirementLine:
    option = _OPTION.match(text)
    requirement = None if option else parse_requirement(_TRAILING_OPTIONS.sub("", text))
    egg = _EGG.search(text)
    name = requirement.name if requirement else egg[1] if egg else None
    flag = _SHORT.get(option[1], option[1]) if option else None
    return RequirementLine(path, number, text, canonicalize_name(name) if name else None, requirement, flag)
