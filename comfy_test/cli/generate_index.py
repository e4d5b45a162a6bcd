"""comfy-test generate-index"""

from pathlib import Path
from typing import Annotated

import typer


def generate_index(
    root: Annotated[Path, typer.Argument(help="The folder that holds <branch>/<lane>/results.json.")],
    branch: Annotated[
        str | None, typer.Option("--branch", "-b", metavar="NAME", help="Also this branch's index and reports.")
    ] = None,
    repo_name: Annotated[str | None, typer.Option(metavar="NAME", help="The title. Default: the pack's name.")] = None,
) -> None:
    """Render a site's dashboard in place. Nothing is committed or pushed."""
    from comfy_test.host.publish import indexes

    print(f"Wrote {indexes.generate_index(root, branch, repo_name)}")
