"""comfy-test gate"""

import sys
from typing import Annotated

import typer

from comfy_test.cli.github import tell_of_lanes_not_run
from comfy_test.cli.publish import Repo
from comfy_test.errors import EXIT_FAILED


def gate(
    branch: Annotated[str, typer.Argument(help="The branch whose results are published, such as dev.")],
    commit: Annotated[str, typer.Argument(help="The full SHA that they must be for.")],
    repo: Repo = None,
) -> None:
    """Fail unless every published lane of a branch passed on a commit."""
    from comfy_test.cli.text import console_on, inert
    from comfy_test.host.publish import gate as site

    judgement = site.gate(branch, commit, repo)
    console = console_on(sys.stdout)
    for lane in judgement.passed:
        console.print(inert(f"passed   {lane}", "green"))
    for lane, reason in judgement.not_run.items():
        console.print(inert(f"not run  {lane}: {reason}", "yellow"))
    for lane, objection in judgement.objections.items():
        console.print(inert(f"refused  {lane}: {objection}", "red"))
    tell_of_lanes_not_run(judgement.not_run, sys.stdout)
    if judgement.objections:
        raise typer.Exit(EXIT_FAILED)
