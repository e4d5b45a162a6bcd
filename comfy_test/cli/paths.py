"""comfy-test paths"""

from typing import Annotated

import typer

from comfy_test.errors import ConfigError
from comfy_test.host.settings import default_logs_folder, home, workspaces_folder


def paths(set_them: Annotated[bool, typer.Option("--set", hidden=True)] = False) -> None:
    """Show where runs and kept workspaces go."""
    if set_them:
        variables = "COMFY_TEST_LOGS_DIR and COMFY_TEST_WORKSPACE_DIR"
        raise ConfigError(f"`paths --set` is not provided. Set {variables} in {home() / 'settings.env'}.")
    print(f"Logs:       {default_logs_folder()}\nWorkspaces: {workspaces_folder()}")
    if (native := default_logs_folder(native=True)) != default_logs_folder():
        print(f"Logs of `comfy-test run`: {native}")
