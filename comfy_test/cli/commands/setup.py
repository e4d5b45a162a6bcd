"""The commands `comfy-test init`, `schema` and `paths`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from comfy_test.host.settings.env import default_logs_folder, workspaces_folder


def init(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is there already.")] = False,
    github: Annotated[bool, typer.Option("--github", help="Also write a workflow for GitHub Actions.")] = False,
    action: Annotated[
        str | None,
        typer.Option(metavar="OWNER/REPO@REF", help="The comfy-test that the workflow uses. Default: this one."),
    ] = None,
) -> None:
    """Write a short comfy-test.toml that fits the pack's files. The config is optional."""
    from comfy_test.host.features.github_workflow import write_github_workflow
    from comfy_test.host.pack.authoring import write_first_config
    from comfy_test.host.pack.checkout import require_a_pack
    from comfy_test.host.pack.config import find_config

    if github or action:
        root = require_a_pack(path).resolve()
        print(f"Wrote {write_github_workflow(root, action, force)}")
        if not find_config(root):  # With --github, --force replaces only the workflow and never the config.
            print(f"Wrote {write_first_config(root, replace=False)}")
        print("Next: commit and push. After the first run, choose the branch gh-pages under Settings > Pages.")
        return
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
