"""The command `comfy-test repro`."""

import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.display.options import DisplayOptions, print_as_json
from comfy_test.cli.flags.options import option, takes, without
from comfy_test.cli.flags.request import request_of
from comfy_test.errors import EXIT_BROKEN, EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PASSED, ConfigError

if TYPE_CHECKING:
    from rich.console import Console

    from comfy_test.host.features.repro.outcome import ReproOutcome
    from comfy_test.host.request import Request

_UNUSED_FLAGS = ("pack", "levels", "level", "workflow", "since", "strict", "branch", "network")
_EXIT_CODES = {"not reproduced": EXIT_PASSED, "not run": EXIT_BROKEN}


@takes(request=without(request_of, *_UNUSED_FLAGS), display=DisplayOptions)
def repro(
    file: Annotated[
        Path, typer.Argument(help="The user's workflow: JSON, PNG, WebP, or an error report that has one.")
    ],
    pack: Annotated[str, typer.Option("--pack", metavar="DIR", help="The pack, in any form that a run takes.")] = ".",
    others: Annotated[
        list[Path] | None,
        option(
            "--report",
            "--freeze",
            "--snapshot",
            text="The user's error report, log, pip freeze or Manager snapshot; repeat for more.",
            metavar="FILE",
        ),
    ] = None,
    save: Annotated[Path | None, option(text="Copy the smallest failing workflow here.", metavar="FILE")] = None,
    online: Annotated[bool, option("--online", text="Let the user's workflow reach the network.")] = False,
    *,
    request: "Request",
    display: DisplayOptions,
) -> None:
    """Run a bug report's workflow in an environment like the user's, and find its smallest failing part."""
    from comfy_test.cli.display.text import console_on
    from comfy_test.host.features.repro.outcome import outcome_of
    from comfy_test.host.features.repro.report import read_report
    from comfy_test.host.features.repro.resolver import ReproResolver, request_for
    from comfy_test.host.run import run_on_docker

    if save and save.exists():
        raise ConfigError(f"--save names {save}, which is there already. Name a new file.")
    report, stream = read_report(file, others or ()), sys.stderr if display.as_json else sys.stdout
    options = request.options.model_copy(update={"offline": not online})
    request = replace(request, pack=pack, options=options, download_cache=False)
    with display.view(stream) as view:
        runs = run_on_docker(request, [view], partial(ReproResolver, report))
    view.conclude(runs)
    console, codes = console_on(stream), []
    for run in runs:
        outcome = outcome_of(report, run.results, request_for(report, request).comfyui_args or ())
        codes.append(EXIT_INTERRUPTED if run.results.interrupted else _EXIT_CODES.get(outcome.answer, EXIT_FAILED))
        smallest = _saved(run.folder / outcome.smallest, save) if outcome.smallest else None
        _print_outcome(console, outcome, smallest, f" on {run.results.lane}" if len(runs) > 1 else "")
    if display.as_json:
        print_as_json(runs)
    raise typer.Exit(
        next((code for code in (EXIT_INTERRUPTED, EXIT_FAILED, EXIT_BROKEN) if code in codes), EXIT_PASSED)
    )


def _saved(workflow: Path, save: Path | None) -> Path:
    """Copy a workflow to the file that --save names, unless an earlier lane did. Return the path to show the user."""
    if not save or save.exists():
        return workflow
    save.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(workflow, save))


def _print_outcome(console: "Console", outcome: "ReproOutcome", smallest: Path | None, heading_end: str) -> None:
    """Print how one lane differed from the user's machine, and then whether the failure was reproduced."""
    from comfy_test.cli.display.text import escaped_text, print_indented

    answer = [outcome.sentence]
    if smallest:
        answer.append(f"The smallest workflow that still fails: {smallest}")
    for heading, lines in (("NOT MATCHED", outcome.unmatched), (outcome.answer.upper(), answer)):
        if lines:
            console.print(escaped_text(f"\n{heading}{heading_end}", "bold"))
        for line in lines:
            print_indented(console, escaped_text(line))
