"""comfy-test lanes"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from comfy_test.cli.github import tell_of_lanes_not_run


def lanes(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    config: Annotated[Path | None, typer.Option("--config", "-c", metavar="FILE", help="Use this config file.")] = None,
    lane: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="In place of the config's list; repeat for more.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 2 if no listed lane can run.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with a matrix for CI.")] = False,
) -> None:
    """Show the lanes, which of them the pack lists for CI, and which this version can run."""
    from comfy_test.host.matrix import matrix_for

    matrix = matrix_for(path, config, [name for names in lane or () for name in names.split(",") if name.strip()])
    document = matrix.document()
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        print(f"{'LANE':24}{'LABEL':24}{'CAN RUN':9}IN CI")
        for row in document["lanes"]:
            in_ci = "" if not row["listed"] else "runs" if row["runnable"] else "listed, but NOT RUN"
            print(f"{row['id']:24}{row['label']:24}{'yes' if row['runnable'] else 'no':9}{in_ci}".rstrip())
    tell_of_lanes_not_run(matrix.not_run, sys.stderr if as_json else sys.stdout)
    if check:
        matrix.require_a_lane()
