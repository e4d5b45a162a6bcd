"""Rewrite the generated tables of docs/cli.md and docs/findings.md. With --check, only report pages that are stale.

A generated region lies between `<!-- generated: NAME -->` and `<!-- end -->`. Text outside the regions is kept.
"""

from __future__ import annotations

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import typer

from comfy_test.cli.app import app
from comfy_test.cli.display.help import HEADINGS
from comfy_test.model import codes

DOCS = Path(__file__).parents[1] / "docs"
REGION = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
CODE = re.compile(r'^    # ((?:(?:error|warning|note)(?:, )?)+): (.+(?:\n    #   .+)*)\n    "(.+)",$', re.MULTILINE)
MAIN_COMMANDS = {"docker run", "k8s clean"}
"""A flag of one of these commands is printed under its heading of --help. All other flags are listed by command."""

Flag = tuple[str, str]
"""A flag's spelling and its help text."""


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    lines = ["| " + " | ".join(row) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def quoted(names: Iterable[str]) -> str:
    """Return the names as code, with commas between them."""
    return ", ".join(f"`{name}`" for name in names)


def commands_under(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each visible command with its full name."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_under(command, f"{prefix}{name} ")
        elif not command.hidden:
            yield prefix + name, command


def usage_of(name: str, command: Any) -> str:
    """Return a command's name with its arguments."""
    words = [name]
    for param in command.params:
        if param.param_type_name == "argument":
            word = param.name.upper()
            words.append((word if param.required else f"[{word}]") + ("..." if param.nargs < 0 else ""))
    return " ".join(words)


def flags_of(command: Any) -> dict[str, Flag]:
    """Return a command's visible flags by their first name."""
    flags = {}
    for param in command.params:
        if param.param_type_name == "option" and not param.hidden:
            # A table's cell can't hold a bar in a way that both GitHub and MkDocs understand.
            value = "" if param.is_flag else " " + (param.metavar or "VALUE").replace("|", "/")
            first, *others = param.opts + param.secondary_opts
            text = re.sub(r"COMFY_TEST_\w+$", r"(`\g<0>`)", param.help)
            flags[param.opts[0]] = quoted([first + value, *others]), re.sub(r"(?<= )--[\w-]+", r"`\g<0>`", text)
    return flags


def cli_regions() -> dict[str, str]:
    """Return the tables of commands, of shared flags and of the other flags."""
    commands = dict(commands_under(typer.main.get_command(app)))
    users: dict[tuple[str, Flag], list[str]] = defaultdict(list)
    for name, command in commands.items():
        for key in flags_of(command).items():
            users[key].append(name)
    shared = []
    for heading, listed in HEADINGS.items():
        keys = [key for name in listed.split() for key in users if key[0] == name and MAIN_COMMANDS & {*users[key]}]
        takers = Counter(name for key in keys for name in users.pop(key))
        whole = [name for name in takers if takers[name] == len(keys)]
        shared += [f"### {heading}", f"All of these apply to {quoted(whole)}."]
        shared.append(table(("Flag", "Meaning"), [flag for _, flag in keys]))
    own = [
        ("" if row else quoted(names), *flag)
        for names, group in groupby(users, key=users.__getitem__)
        for row, (_, flag) in enumerate(group)
    ]
    listing = [(f"`{usage_of(name, command)}`", command.short_help) for name, command in commands.items()]
    return {
        "commands": table(("Command", "Purpose"), listing),
        "shared flags": "\n\n".join(shared),
        "other flags": table(("Commands", "Flag", "Meaning"), own),
    }


def code_regions() -> dict[str, str]:
    """Return a table for each group of codes, from the comments in model/codes.py."""
    _, *parts = re.split(r"^    # == (.+)$", Path(codes.__file__).read_text("utf-8"), flags=re.MULTILINE)
    groups = {name: CODE.findall(body) for name, body in zip(parts[::2], parts[1::2], strict=True)}
    if missing := set(codes.CODES) - {code for rows in groups.values() for _, _, code in rows}:
        sys.exit(f"In model/codes.py, write `# SEVERITY: MEANING` above: {', '.join(sorted(missing))}")
    return {
        name: table(
            ("Code", "Severity", "Meaning"),
            [(f"`{code}`", severity, text.replace("\n    #  ", "")) for severity, text, code in rows],
        )
        for name, rows in groups.items()
    }


def filled(page: Path, regions: dict[str, str]) -> str:
    """Return the page's text with each region replaced. Exit if the page does not mark exactly these regions."""
    text = page.read_text("utf-8")
    if unmatched := {match[2] for match in REGION.finditer(text)} ^ set(regions):
        sys.exit(f"{page.name} lacks these regions, or they no longer exist: {', '.join(sorted(unmatched))}")
    return REGION.sub(lambda match: f"{match[1]}\n{regions[match[2]]}\n\n{match[3]}", text)


def main() -> None:
    """Rewrite the pages, or check them."""
    for page, regions in ((DOCS / "cli.md", cli_regions()), (DOCS / "findings.md", code_regions())):
        text = filled(page, regions)
        if "--check" not in sys.argv:
            page.write_text(text, "utf-8", newline="\n")
        elif text != page.read_text("utf-8"):
            sys.exit(f"docs/{page.name} is out of date. Run `python scripts/generate_docs.py`.")


if __name__ == "__main__":
    main()
