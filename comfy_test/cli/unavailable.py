"""Commands of comfy-test 0.4 that this version doesn't have. Each is answered by a line that says what to use."""

from collections.abc import Callable

import typer

from comfy_test.errors import ConfigError

_CONTAINERS = "Lanes run in containers: use `comfy-test docker run`."
_TOP = {
    "vm": _CONTAINERS,
    "sandbox": _CONTAINERS,
    "settings": "Edit ~/.comfy-test/settings.env, which is still read.",
}
_ANY_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def register(top: typer.Typer) -> None:
    for name, instead in _TOP.items():
        top.command(name, hidden=True, context_settings=_ANY_ARGUMENTS)(_refusal(name, instead))


def _refusal(name: str, instead: str) -> Callable[[], None]:
    def refuse() -> None:
        raise ConfigError(f"`{name}` is not provided by this version. {instead}")

    return refuse
