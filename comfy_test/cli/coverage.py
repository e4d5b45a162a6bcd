"""comfy-test coverage"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from comfy_test.errors import EXIT_FAILED, ConfigError


def coverage(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    workflows: Annotated[Path | None, typer.Option(metavar="DIR", help="Take the workflows from here.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also list where each node is used.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a gap.")] = False,
) -> None:
    """Show which of a pack's nodes are in no workflow. No engine is needed."""
    from comfy_test.cli.text import console_on, inert
    from comfy_test.host.static_checks import coverage_of

    found = coverage_of(path, workflows)
    if as_json:
        places = {"pack_dir": str(path.resolve()), "workflows_dir": str((workflows or path).resolve())}
        print(json.dumps({**places, **found.model_dump()}, indent=2))
    elif not found.registered_count:
        advice = "If its ids are computed, ask the server: comfy-test docker run --levels coverage,registration"
        raise ConfigError(f"No node was found in the source of {path.resolve()}. {advice}")
    else:
        console = console_on(sys.stdout)
        for node in found.tested if verbose else ():
            files = [*found.used.get(node, ()), *found.dispatched.get(node, ())]
            console.print(inert(f"used    {node}  {', '.join(files)}", "green"))
        for node in found.untested:
            console.print(inert(f"unused  {node}", "yellow"))
        for gap in found.untested_input_values:
            console.print(inert(f"unused  {gap.node}.{gap.input} = {', '.join(gap.missing)}", "yellow"))
        for warning in found.warnings:
            console.print(inert(warning, "dim"))
        counts = f"{found.tested_count} of {found.registered_count} nodes ({found.coverage_pct:g}%)"
        console.print(inert(f"{counts} are used; workflows read: {found.workflow_count}", "bold"))
    if strict and (found.untested or found.untested_input_values or not found.registered_count):
        raise typer.Exit(EXIT_FAILED)
