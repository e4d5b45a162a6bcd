"""The list of commands that --help prints."""

import re
from collections.abc import Callable
from copy import copy
from typing import Any

import typer


def list_whole_sentences(app: typer.Typer) -> None:
    """Typer cuts a description off at the line's end, unless it is given a short one. That it wraps."""
    for command in app.registered_commands:
        command.short_help = _first_sentence(command.callback.__doc__)
    for group in app.registered_groups:
        if group.typer_instance:
            group.short_help = _first_sentence(group.typer_instance.info.help)
            list_whole_sentences(group.typer_instance)


def outline_of(app: typer.Typer) -> typer.Typer:
    """The commands without their flags. Typer builds every flag of every command before it prints the list."""
    outline = copy(app)
    outline.registered_commands = [copy(command) for command in app.registered_commands]
    outline.registered_groups = [copy(group) for group in app.registered_groups]
    for command in outline.registered_commands:
        command.callback = command.callback and _described_like(command.callback)
    for group in outline.registered_groups:
        group.typer_instance = group.typer_instance and outline_of(group.typer_instance)
    return outline


def _first_sentence(text: object) -> str | None:
    return re.split(r"(?<=\.)\s", text)[0] if isinstance(text, str) else None


def _described_like(function: Callable[..., Any]) -> Callable[[], None]:
    def described() -> None: ...

    described.__name__, described.__doc__ = function.__name__, function.__doc__
    return described
