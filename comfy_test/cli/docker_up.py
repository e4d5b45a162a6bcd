"""comfy-test docker up"""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.options import takes
from comfy_test.cli.request import request_of
from comfy_test.cli.showing import Showing, Verbose
from comfy_test.errors import EXIT_FAILED, BrokenError

if TYPE_CHECKING:
    from comfy_test.host.request import Request

_PORT = typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. Default: 8188, or any that is free.")


@takes(request=request_of)
def up(request: "Request", port: Annotated[int | None, _PORT] = None, verbose: Verbose = False) -> None:
    """Serve the lane's ComfyUI, with the pack installed, until Ctrl-C."""
    from comfy_test.cli.text import console_on, inert
    from comfy_test.host.visit import Visit, port_to_publish, visit
    from comfy_test.host.world import World

    def use(inside: Visit) -> int:
        view.hand_over(inside.results)
        console = console_on(sys.stderr)
        if inside.results.comfyui_version is not None:
            print(inside.address, flush=True)
            console.print("ComfyUI is served there until Ctrl-C. Nothing is kept.")
            with suppress(BrokenError):
                for line in inside.log():
                    console.print(inert(line), soft_wrap=True)
        console.print("ComfyUI is not running.")
        return EXIT_FAILED

    with Showing(verbose=verbose).view(sys.stderr) as view:
        code = visit(request, [view], World, use, port_to_publish(port))
    raise typer.Exit(code)
