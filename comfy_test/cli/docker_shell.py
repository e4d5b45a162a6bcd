"""comfy-test docker shell"""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.machine import machine_of
from comfy_test.cli.options import Texts, takes
from comfy_test.cli.rerun import OtherPack, Source, WhichLane
from comfy_test.cli.showing import Showing, Verbose

if TYPE_CHECKING:
    from comfy_test.host.request import Request


@takes(machine=machine_of)
def shell(
    source: Source,
    command: Annotated[Texts, typer.Argument(help="After --, a command to run in place of the shell.")] = None,
    pack: OtherPack = None,
    lane: WhichLane = None,
    verbose: Verbose = False,
    *,
    machine: "Request",
) -> None:
    """Open a shell in a stored run's environment, with the pack installed."""
    from comfy_test.host.replay.stored import open_stored
    from comfy_test.host.replay.world import Replay
    from comfy_test.host.visit import Visit, require_docker_client, visit

    def use(inside: Visit) -> int:
        view.hand_over(inside.results)
        if not command:
            print("You are in ComfyUI's folder; `python main.py --cpu` starts it. Nothing is kept.", file=sys.stderr)
        return inside.shell(command or ())

    require_docker_client()
    with open_stored(source, machine.sources, lane) as stored, Showing(verbose=verbose).view(sys.stderr) as view:
        code = visit(machine, [view], partial(Replay, stored, pack), use)
    raise typer.Exit(code)
