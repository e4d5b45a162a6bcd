"""comfy-test lint"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from comfy_test.errors import EXIT_FAILED


def lint(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    check: Annotated[
        list[str] | None,
        typer.Option("--check", "-k", metavar="NAME", help="syntax, javascript, warnings, hazards, accel or all."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Check a pack's source. Nothing is installed or run, and no engine is needed."""
    from rich.text import Text

    from comfy_test.cli.text import COLOURS, console_on, inert, print_findings
    from comfy_test.host.static_checks import lint_pack

    report = lint_pack(path, [name for names in check or ["all"] for name in names.split(",")], strict)
    if as_json:
        print(json.dumps(report.document(), indent=2))
    else:
        console = console_on(sys.stdout)
        if report.config_warning:
            console.print(inert(report.config_warning, "yellow"))
        print_findings(console, [found for result in report.results for found in result.findings])
        for result in report.results:
            status = "failed" if result.faults else "skipped" if result.skipped else "passed"
            console.print(
                Text.assemble((f"{status:8}", COLOURS[status]), f"{result.name:12}{result.skipped or ''}".rstrip())
            )
    if not report.passed:
        raise typer.Exit(EXIT_FAILED)
