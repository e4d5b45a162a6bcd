"""The layout of --help, with flags under headings and whole sentences in the list of commands."""

from __future__ import annotations

import re
from typing import Any

import typer
from typer.core import TyperCommand

HEADINGS = {
    "Common options": "--lane --levels --level --workflow --config --branch --strict --watch --json --verbose --logs",
    "More checks": "--install-as --with --repeat --seed --update-goldens --save-workflows --novram --vram-debug",
    "Versions": "--since --comfyui-version --python --torch-version --frontend-version --comfyui-arg --refresh",
    "What the lane gets": "--env --secret --models --download-models --no-stand-ins --with-peers --gpus",
    "Limits and trust": "--timeout --memory --max-pack-size --limit --network --allow-egress --trust --allow-repo",
    "Many packs": "--packs-from --resume --name --from --against --keep --jobs",
    "Cluster": "--pool --namespace --kubeconfig --context",
    "Sources": (
        "--comfyui-repo --comfyui-date --base-image --debian-mirror --torch-index --package-index --ca-bundle "
        "--proxy --conda-channel --registry --comfy-registry --portable-releases --windows-base-image"
    ),
}
"""The flags that several commands share, in the order in which --help lists them."""
OWN_HEADING = "Options of this command"
_MOST_WITHOUT_HEADINGS = 12


def options_by_heading(options: list[Any]) -> dict[str, list[Any]]:
    """Sort a command's options under headings. The common ones come first, and then those that no heading lists."""
    left = {option.opts[0]: option for option in options}
    groups = {name: [left.pop(flag) for flag in flags.split() if flag in left] for name, flags in HEADINGS.items()}
    common, *others = groups.items()
    return {name: group for name, group in [common, (OWN_HEADING, list(left.values())), *others] if group}


class GroupedCommand(TyperCommand):
    """A command whose --help lists its options under headings, if it has many."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the command's arguments and its grouped options to the help text."""
        shown = [param for param in self.get_params(ctx) if param.get_help_record(ctx)]
        options = [param for param in shown if param.param_type_name == "option"]
        groups = options_by_heading(options) if len(options) > _MOST_WITHOUT_HEADINGS else {"Options": options}
        for heading, params in {"Arguments": [param for param in shown if param not in options], **groups}.items():
            if params:
                with formatter.section(heading):
                    formatter.write_dl([_help_row(param.get_help_record(ctx)) for param in params])


def lay_out_help(app: typer.Typer) -> None:
    """Give each command of the app grouped options, and a first sentence that Typer wraps and does not cut off."""
    for command in app.registered_commands:
        command.cls, command.short_help = GroupedCommand, _first_sentence(command.callback.__doc__)
    for group in app.registered_groups:
        if group.typer_instance:
            group.short_help = _first_sentence(group.typer_instance.info.help)
            lay_out_help(group.typer_instance)


def _help_row(record: Any) -> tuple[str, str]:
    """Return a row of --help without Typer's notation for types and ranges, such as `<str>` and `[x>=1]`."""
    names, text = record
    names = re.sub(r" <.*>", " VALUE" if names.startswith("-") else "", names)
    return names, re.sub(r"\s*\[[\d.<=]*x[<>=\d.]+\]|; [\d.<=]*x[<>=\d.]+", "", text)


def _first_sentence(text: object) -> str | None:
    return re.split(r"(?<=\.)\s", text)[0] if isinstance(text, str) else None
