"""comfy-test rerun"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.machine import machine_of
from comfy_test.cli.options import Text, option, takes
from comfy_test.cli.showing import Showing

if TYPE_CHECKING:
    from comfy_test.host.request import Request

Source = Annotated[
    str, typer.Argument(help="A lane's folder, a lock.json, a CI artifact's zip or a published address.")
]
OtherPack = Annotated[Text, option("--pack", text="Try this copy of the pack in that run's world.", metavar="PATH")]
WhichLane = Annotated[Text, option("--lane", text="Which lane, if SOURCE holds several.", metavar="NAME")]


@takes(showing=Showing, machine=machine_of)
def rerun(
    source: Source, pack: OtherPack = None, lane: WhichLane = None, *, showing: Showing, machine: "Request"
) -> None:
    """Run a stored run again, with the same image, packages, pack and seeds."""
    from comfy_test.host.replay.stored import open_stored
    from comfy_test.host.replay.world import Replay
    from comfy_test.host.run import run_on_docker

    with open_stored(source, machine.sources, lane) as stored:
        request = replace(machine, pack=pack or source)
        showing.run(request, lambda view: run_on_docker(request, [view], partial(Replay, stored, pack)))
