"""The commands `comfy-test docker shell` and `up`."""

import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.commands.replay import OtherPack, Source, WhichLane, last_runs
from comfy_test.cli.display.options import DisplayOptions, Verbose
from comfy_test.cli.flags.machine import machine_of
from comfy_test.cli.flags.options import Texts, takes
from comfy_test.cli.flags.request import request_of
from comfy_test.errors import EXIT_FAILED, BrokenError

if TYPE_CHECKING:
    from comfy_test.host.request import Request


_PORT = typer.Option(min=0, max=65535, metavar="N", help="The port on 127.0.0.1. Default: 8188, or any free port.")


@takes(machine=machine_of)
def shell(
    source: Source = None,
    command: Annotated[Texts, typer.Argument(help="After --, a command to run in place of the shell.")] = None,
    pack: OtherPack = None,
    lane: WhichLane = None,
    verbose: Verbose = False,
    *,
    machine: "Request",
) -> None:
    """Open a shell in a stored run's environment, with the pack installed. SOURCE may also be a pack's own folder."""
    from comfy_test.host.features.interactive import InteractiveLane, require_docker_client, run_interactive_lane
    from comfy_test.host.features.replay.resolver import ReplayResolver
    from comfy_test.host.features.replay.stored import open_stored
    from comfy_test.host.lane.resolver import Resolver

    def use(inside: InteractiveLane) -> int:
        view.hand_over(inside.results)
        if not command:
            print("You are in ComfyUI's folder; `python main.py --cpu` starts it. Nothing is kept.", file=sys.stderr)
        return inside.shell(command or ())

    require_docker_client()
    source = source or last_runs(machine.logs, 1)[0]
    if Path(source, "__init__.py").is_file():
        with DisplayOptions(verbose=verbose).view(sys.stderr) as view:
            request = replace(machine, pack=source, lanes=(lane,) if lane else machine.lanes)
            raise typer.Exit(run_interactive_lane(request, [view], Resolver, use))
    with open_stored(source, machine.sources, lane) as stored, DisplayOptions(verbose=verbose).view(sys.stderr) as view:
        code = run_interactive_lane(machine, [view], partial(ReplayResolver, stored, pack), use)
    raise typer.Exit(code)


@takes(request=request_of)
def up(request: "Request", port: Annotated[int | None, _PORT] = None, verbose: Verbose = False) -> None:
    """Serve the lane's ComfyUI, with the pack installed, until Ctrl-C."""
    from comfy_test.cli.display.text import console_on, escaped_text
    from comfy_test.host.features.interactive import InteractiveLane, port_to_publish, run_interactive_lane
    from comfy_test.host.lane.resolver import Resolver

    def use(inside: InteractiveLane) -> int:
        view.hand_over(inside.results)
        console = console_on(sys.stderr)
        if inside.results.comfyui_version is not None:
            print(inside.address, flush=True)
            console.print("ComfyUI is served there until Ctrl-C. Nothing is kept.")
            with suppress(BrokenError):
                for line in inside.log():
                    console.print(escaped_text(line), soft_wrap=True)
        console.print("ComfyUI is not running.")
        return EXIT_FAILED

    with DisplayOptions(verbose=verbose).view(sys.stderr) as view:
        code = run_interactive_lane(request, [view], Resolver, use, port_to_publish(port))
    raise typer.Exit(code)
