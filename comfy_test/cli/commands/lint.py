"""The commands `comfy-test lint` and `coverage`."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from comfy_test.errors import EXIT_FAILED, ConfigError

_MAX_SHOWN_PER_CODE = 3


def lint(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    check: Annotated[
        list[str] | None,
        typer.Option(
            "--check",
            "-k",
            metavar="NAME",
            help="Run syntax, javascript, warnings, hazards or accel. Default: all, which is the first two.",
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every finding of each code.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Check a pack's source code. Nothing is installed or run, and Docker is not needed."""
    from rich.text import Text

    from comfy_test.cli.display.text import COLOURS, console_on, escaped_text, print_findings
    from comfy_test.host.features.lint import lint_pack
    from comfy_test.model.finding import SEVERITIES, counted

    report = lint_pack(path, [name for names in check or ["all"] for name in names.split(",")], strict)
    if as_json:
        print(json.dumps(report.document(), indent=2))
    else:
        console = console_on(sys.stdout)
        if report.config_warning:
            console.print(escaped_text(report.config_warning, "yellow"))
        # The `accel` check repeats findings of other checks, so duplicates are removed.
        findings = {(f.code, f.place, f.message): f for result in report.results for f in result.findings}.values()
        seen: Counter[str] = Counter()
        shown = []
        for found in findings:
            seen[found.code] += 1
            if verbose or found.severity == "error" or seen[found.code] <= _MAX_SHOWN_PER_CODE:
                shown.append(found)
        print_findings(console, shown)
        if hidden := seen - Counter(found.code for found in shown):
            more = ", ".join(f"{number} {code}" for code, number in hidden.most_common())
            console.print(escaped_text(f"--verbose shows {hidden.total()} more: {more}", "dim"))
        for result in report.results:
            status = "failed" if result.faults else "skipped" if result.skipped else "passed"
            severities = Counter(found.severity for found in result.findings)
            counts = ", ".join(counted(severities[s], s) for s in SEVERITIES if severities[s])
            if result.faults and not severities["error"]:
                counts += "; warnings fail because of --strict or the config's `strict`"
            line = f"{result.name:12}{counts or result.skipped or ''}".rstrip()
            console.print(Text.assemble((f"{status:8}", COLOURS[status]), line))
    if not report.passed:
        raise typer.Exit(EXIT_FAILED)


def coverage(
    path: Annotated[Path, typer.Argument(help="The pack's folder.")] = Path(),
    workflows: Annotated[Path | None, typer.Option(metavar="DIR", help="Read workflows from this folder.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also list where each node is used.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if a node or value is unused.")] = False,
) -> None:
    """Show which of a pack's nodes are in no workflow. Docker is not needed."""
    from comfy_test.cli.display.text import console_on, escaped_text
    from comfy_test.host.features.lint import coverage_of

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
            console.print(escaped_text(f"used    {node}  {', '.join(files)}", "green"))
        for node in found.untested:
            console.print(escaped_text(f"unused  {node}", "yellow"))
        for gap in found.untested_input_values:
            console.print(escaped_text(f"unused  {gap.node}.{gap.input} = {', '.join(gap.missing)}", "yellow"))
        for warning in found.warnings:
            console.print(escaped_text(warning, "dim"))
        counts = f"{found.tested_count} of {found.registered_count} nodes ({found.coverage_pct:g}%)"
        console.print(escaped_text(f"{counts} are used; workflows read: {found.workflow_count}", "bold"))
    if strict and (found.untested or found.untested_input_values or not found.registered_count):
        raise typer.Exit(EXIT_FAILED)
