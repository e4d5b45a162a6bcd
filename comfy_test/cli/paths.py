"""comfy-test paths"""

from comfy_test.host.settings import default_logs_folder, workspaces_folder


def paths() -> None:
    """Show where runs and kept workspaces go."""
    print(f"Logs:       {default_logs_folder()}\nWorkspaces: {workspaces_folder()}")
    if (native := default_logs_folder(native=True)) != default_logs_folder():
        print(f"Logs of `comfy-test run`: {native}")
