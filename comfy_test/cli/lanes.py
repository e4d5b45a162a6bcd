"""comfy-test lanes"""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from comfy_test.cli.github import tell_of_lanes_not_run
from comfy_test.cli.options import split


def lanes(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    config: Annotated[Path | None, typer.Option("--config", "-c", metavar="FILE", help="Use this config file.")] = None,
    lane: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="In place of the config's list; repeat for more.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 2 if no listed lane can run.")] = False,
    with_cuda: Annotated[bool, typer.Option("--with-cuda", help="CI has a runner with a GPU.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with a matrix for CI.")] = False,
) -> None:
    """Show the lanes, which run on this machine, which the pack lists for CI, and how far each is known to work."""
    from comfy_test.host.doctor.machine import obstacles
    from comfy_test.host.lanes import lanes as known
    from comfy_test.host.matrix import matrix_for
    from comfy_test.host.native.lanes import why_not_native
    from comfy_test.host.sources import Sources

    matrix = matrix_for(path, config, split(lane), with_cuda)
    document, here = matrix.document(), obstacles(known(), Sources.from_variables())
    for row, each in zip(document["lanes"], known(), strict=True):
        row["ways"] = [way.model_dump() for way in each.ways]
        row["why_not_here"] = here[each.id] if each.image else why_not_native(each)
        row["runs_natively"] = each.backend == "cpu" and why_not_native(each) is None
        row["runs_here"] = row["why_not_here"] is None
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        _show(document["lanes"], matrix.runs)
    tell_of_lanes_not_run(matrix.not_run, sys.stderr if as_json else sys.stdout)
    if check:
        matrix.require_a_lane()


def _show(rows: list[dict[str, Any]], in_matrix: list[str]) -> None:
    from comfy_test.cli.text import inert

    reasons = list(dict.fromkeys(row["why_not_here"] for row in rows if row["why_not_here"]))
    width = max(len(row["id"]) for row in rows) + 2
    print(f"{'LANE':{width}}{'LABEL':25}{'RUNS HERE':12}IN CI")
    for row in rows:
        in_ci = "" if not row["listed"] else "runs" if row["id"] in in_matrix else "listed, but NOT RUN"
        how = "by run" if row["runs_natively"] else "no"
        here = "yes" if row["runs_here"] else f"{how} ({reasons.index(row['why_not_here']) + 1})"
        print(f"{row['id']:{width}}{inert(row['label']).plain:24} {here:12}{in_ci}".rstrip())
    for number, reason in enumerate(reasons, 1):
        print(f"({number}) {reason}")
    print(f"\n{'LANE':{width}}{'COMMAND':12}EVIDENCE")
    for row in rows:
        for number, way in enumerate(row["ways"]):
            detail = way["detail"] and f" ({way['detail']})"
            print(f"{'' if number else row['id']:{width}}{way['command']:12}{way['evidence']}{detail}")
