"""Helpers that define groups of flags for several commands. A group is a function from its flags to one value."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

Text = str | None
Texts = list[str] | None

_R = TypeVar("_R")


def option(*names: str, text: str, metavar: str | None = None, variable: str | None = None) -> Any:
    """Return a Typer option with the help `text`, which reads COMFY_TEST_<variable> if that is given."""
    envvar = variable and f"COMFY_TEST_{variable}"
    return typer.Option(*names, help=text, metavar=metavar, envvar=envvar, show_default=False)


Logs = Annotated[
    Path | None, option("--logs", "--logs-dir", text="Where runs are kept.", metavar="DIR", variable="LOGS_DIR")
]


def takes(**groups: Callable[..., Any]) -> Callable[[Callable[..., _R]], Callable[..., _R]]:
    """Return a decorator that replaces each named parameter of a command with the flags of a group.

    When the command is called, that parameter gets the value that the group returns.
    """

    def decorate(function: Callable[..., _R]) -> Callable[..., _R]:
        flags = {name: inspect.signature(group).parameters for name, group in groups.items()}
        declared = inspect.signature(function).parameters.items()
        parameters = [each for name, own in declared for each in (flags[name].values() if name in groups else [own])]

        @functools.wraps(function)
        def call(**given: Any) -> _R:
            values = {name: group(**{flag: given.pop(flag) for flag in flags[name]}) for name, group in groups.items()}
            return function(**given, **values)

        by_name = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
        call.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call

    return decorate


def without(group: Callable[..., _R], *flags: str) -> Callable[..., _R]:
    """Return the group without the named flags, which keep their default values."""
    every = inspect.signature(group).parameters
    rest = functools.partial(group, **{name: every[name].default for name in flags})
    rest.__signature__ = inspect.Signature([every[name] for name in every if name not in flags])  # type: ignore[attr-defined]
    return rest


def split(values: Texts) -> tuple[str, ...]:
    """Return the items of a repeatable flag whose values may be comma-separated lists."""
    return tuple(part.strip() for value in values or () for part in value.split(",") if part.strip())
