"""The commands `comfy-test init`, `schema` and `paths`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from comfy_test.host.settings.env import default_logs_folder, workspaces_folder


def init(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
) -> None:
    """Write a short comfy-test.toml that fits the pack's files. The config is optional."""
    from comfy_test.host.pack.authoring import write_first_config

    file = write_first_config(path, force)
    elsewhere = "" if file.parent == Path.cwd() else " in that folder"
    print(f"Wrote {file}\nNext{elsewhere}: comfy-test docker run")


def schema() -> None:
    """Print the JSON Schema of comfy-test.toml, for editors."""
    from comfy_test.host.pack.authoring import config_schema

    print(json.dumps(config_schema(), indent=2))


def paths() -> None:
    """Show the folders for runs and for kept workspaces."""
    print(f"Logs:       {default_logs_folder()}\nWorkspaces: {workspaces_folder()}")
    if (native := default_logs_folder(native=True)) != default_logs_folder():
        print(f"Logs of `comfy-test run`: {native}")
