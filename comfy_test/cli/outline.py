"""The commands without their flags. Typer builds every flag of every command before it prints the list of them."""

from collections.abc import Callable
from copy import copy
from typing import Any

import typer


def outline_of(app: typer.Typer) -> typer.Typer:
    outline = copy(app)
    outline.registered_commands = [copy(command) for command in app.registered_commands]
    outline.registered_groups = [copy(group) for group in app.registered_groups]
    for command in outline.registered_commands:
        command.callback = command.callback and _described_like(command.callback)
    for group in outline.registered_groups:
        group.typer_instance = group.typer_instance and outline_of(group.typer_instance)
    return outline


def _described_like(function: Callable[..., Any]) -> Callable[[], None]:
    def described() -> None: ...

    described.__name__, described.__doc__ = function.__name__, function.__doc__
    return described
