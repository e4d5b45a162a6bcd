"""The commands `comfy-test doctor` and `lanes`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from comfy_test.cli.display.streams import report_not_run_to_github
from comfy_test.cli.flags.options import option, split, takes
from comfy_test.cli.flags.versions import chosen_variants

if TYPE_CHECKING:
    from comfy_test.host.plan.variants import Variant


@takes(variants=chosen_variants)
def doctor(variants: list["Variant"], as_json: Annotated[bool, option("--json", text="Print JSON.")] = False) -> None:
    """Check the engine, disk, GPU, driver, toolkit and sources. The exit code is 3 if a chosen lane can't run."""
    from comfy_test.cli.display.checks import print_checks
    from comfy_test.host.features.doctor.examine import examine

    print_checks(examine([variant.spec for variant in variants]), variants, as_json)


def lanes(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    config: Annotated[Path | None, typer.Option("--config", "-c", metavar="FILE", help="Use this config file.")] = None,
    lane: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Use this lane, not the config's list; repeat for more.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 2 if no listed lane can run.")] = False,
    with_cuda: Annotated[bool, typer.Option("--with-cuda", help="Assume that CI has a runner with a GPU.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with a matrix for CI.")] = False,
) -> None:
    """List the lanes. Show which run on this machine, which the pack lists for CI, and how each was tested."""
    from comfy_test.host.features.ci_matrix import matrix_for
    from comfy_test.host.features.doctor.machine import obstacles
    from comfy_test.host.plan.native import why_not_native
    from comfy_test.host.settings.lanes import lanes as known
    from comfy_test.host.settings.sources import Sources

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
    report_not_run_to_github(matrix.not_run, sys.stderr if as_json else sys.stdout)
    if check:
        matrix.require_a_lane()


def _show(rows: list[dict[str, Any]], in_matrix: list[str]) -> None:
    from comfy_test.cli.display.text import escaped_text

    reasons = list(dict.fromkeys(row["why_not_here"] for row in rows if row["why_not_here"]))
    width = max(len(row["id"]) for row in rows) + 2
    print(f"{'LANE':{width}}{'LABEL':25}{'RUNS HERE':12}IN CI")
    for row in rows:
        in_ci = "" if not row["listed"] else "runs" if row["id"] in in_matrix else "listed, but NOT RUN"
        how = "by run" if row["runs_natively"] else "no"
        here = "yes" if row["runs_here"] else f"{how} ({reasons.index(row['why_not_here']) + 1})"
        print(f"{row['id']:{width}}{escaped_text(row['label']).plain:24} {here:12}{in_ci}".rstrip())
    for number, reason in enumerate(reasons, 1):
        print(f"({number}) {reason}")
    print(f"\n{'LANE':{width}}{'COMMAND':12}EVIDENCE")
    for row in rows:
        for number, way in enumerate(row["ways"]):
            detail = way["detail"] and f" ({way['detail']})"
            print(f"{'' if number else row['id']:{width}}{way['command']:12}{way['evidence']}{detail}")
