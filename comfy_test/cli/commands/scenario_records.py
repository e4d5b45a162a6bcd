"""The `comfy-test scenario` commands that correct a stored run: `exclude`, `relabel`, `overrule` and `delete`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.commands.scenario_tools import logs_folder
from comfy_test.cli.flags.options import Logs, Text, option
from comfy_test.errors import ConfigError

if TYPE_CHECKING:
    from comfy_test.scenarios.store.runs import RunFolder

Run = Annotated[str, typer.Argument(help="A run's id or folder.")]
Note = Annotated[str, option(text="The reason, which is kept with the correction.", metavar="TEXT")]


def exclude(
    run: Run,
    undo: Annotated[bool, option("--undo", text="Include the run again.")] = False,
    note: Note = "",
    logs: Logs = None,
) -> None:
    """Take a run out of the dashboard's figures. Its results are kept."""
    from comfy_test.scenarios import correcting

    print(correcting.exclude(_folder(run, logs), not undo, note))


def relabel(
    run: Run,
    label: Annotated[str, typer.Argument(help="The new label, such as a model's name.")],
    note: Note = "",
    logs: Logs = None,
) -> None:
    """Give a run another label. The earlier label is kept."""
    from comfy_test.scenarios import correcting

    print(correcting.relabel(_folder(run, logs), label, note))


def overrule(
    run: Run,
    attempt: Annotated[str, typer.Argument(help="The attempt, such as new-style.2.")],
    verdict: Annotated[str, typer.Argument(help="The new verdict: passed, failed or broken.")],
    note: Note = "",
    child: Annotated[Text, option(text="Overrule this child of the attempt.", metavar="ID")] = None,
    logs: Logs = None,
) -> None:
    """Give an attempt another verdict, with a note. The earlier verdict is kept."""
    from comfy_test.scenarios import correcting

    print(correcting.overrule(_folder(run, logs), attempt, child, verdict, note))


def delete(run: Run, yes: Annotated[bool, option("--yes", text="Don't ask first.")] = False, logs: Logs = None) -> None:
    """Delete a run, with its evidence and its scores."""
    from comfy_test.model.finding import counted
    from comfy_test.scenarios import correcting

    folder = _folder(run, logs)
    folder.run()  # This raises if the folder's run.json is not that of a scenario run.
    question = f"Delete the run {folder.id}, with {counted(len(folder.attempts()), 'attempt')} and its scores?"
    if not (yes or sys.stdin.isatty()):
        raise ConfigError(f"{question} Pass --yes to do so.")
    if yes or typer.confirm(question):
        correcting.delete(folder)
        print(f"Deleted {folder.path}")


def _folder(run: str, logs: Path | None) -> "RunFolder":
    from comfy_test.scenarios.store.runs import run_named

    return run_named(logs_folder(logs), run)
