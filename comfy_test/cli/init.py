"""comfy-test init"""

from pathlib import Path
from typing import Annotated

import typer


def init(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace a config that is there.")] = False,
) -> None:
    """Write a short comfy-test.toml from what the pack holds. A run needs none."""
    from comfy_test.host.pack.first_config import write_first_config

    file = write_first_config(path, force)
    elsewhere = "" if file.parent == Path.cwd() else " in that folder"
    print(f"Wrote {file}\nNext{elsewhere}: comfy-test docker run")
